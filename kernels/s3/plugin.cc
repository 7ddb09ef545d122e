// The s3:// file system, as a TensorFlow plugin that hands each call to boto3
// in python/npsnap/_fs/store_calls.py. It is registered only when Python asks
// for it.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/s3/store_calls.h"
#include "kernels/s3/glob.h"
#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"

namespace tfsnap {
namespace {

void Report(const absl::Status& result, TF_Status* status) {
  TF_SetStatus(status, static_cast<TF_Code>(result.code()),
               std::string(result.message()).c_str());
}

void Call(StoreRequest request, TF_Status* status) {
  Report(CallStore(request), status);
}

int64_t Read(const TF_RandomAccessFile* file, uint64_t offset, size_t size,
             char* buffer, TF_Status* status) {
  const auto got = ReadFromStore(static_cast<char*>(file->plugin_file), offset,
                                 size, buffer);
  Report(got.status(), status);
  if (!got.ok()) return -1;
  if (*got < size)
    TF_SetStatus(status, TF_OUT_OF_RANGE, "The object ends there.");
  return *got;
}

Upload* UploadOf(const TF_WritableFile* file) {
  return static_cast<Upload*>(file->plugin_file);
}

void Stat(const TF_Filesystem*, const char* path, TF_FileStatistics* stats,
          TF_Status* status) {
  StoreRequest request{"stat", path};
  Report(CallStore(&request).status(), status);
  *stats = {request.numbers[0], request.numbers[1], request.numbers[2] != 0};
}

int HandOver(const absl::StatusOr<std::vector<std::string>>& names,
             char*** entries, TF_Status* status) {
  Report(names.status(), status);
  if (!names.ok()) return -1;
  *entries = static_cast<char**>(calloc(names->size() + 1, sizeof(char*)));
  for (size_t i = 0; i < names->size(); ++i)
    (*entries)[i] = strdup((*names)[i].c_str());
  return names->size();
}

template <typename T>
T* Zeroed() {
  return static_cast<T*>(calloc(1, sizeof(T)));
}

void AddFileOps(TF_FilesystemPluginOps* ops) {
  auto* reading = ops->random_access_file_ops =
      Zeroed<TF_RandomAccessFileOps>();
  reading->cleanup = [](auto* file) { free(file->plugin_file); };
  reading->read = Read;

  auto* writing = ops->writable_file_ops = Zeroed<TF_WritableFileOps>();
  // As on a local disk, a file that is dropped without a close keeps its bytes,
  // but a chunk that its writer has given up is not worth an upload.
  writing->cleanup = [](auto* file) {
    const std::unique_ptr<Upload> upload(UploadOf(file));
    if (!upload->is_unsent() ||
        absl::StrContains(upload->path(), "/tfsnap/staging/"))
      return;
    if (const absl::Status sent = upload->Finish(); !sent.ok())
      fprintf(stderr, "tfsnap: a file that was not closed is lost: %s\n",
              std::string(sent.message()).c_str());
  };
  writing->append = [](auto* file, const char* bytes, size_t size,
                       auto* status) {
    Report(UploadOf(file)->Append({bytes, size}), status);
  };
  writing->tell = [](auto* file, auto*) { return UploadOf(file)->size(); };
  writing->flush = writing->sync =
      writing->close = [](auto* file, auto* status) {
        Report(UploadOf(file)->Finish(), status);
      };
}

void AddFileSystemOps(TF_FilesystemPluginOps* ops) {
  auto* fs = ops->filesystem_ops = Zeroed<TF_FilesystemOps>();
  fs->init = [](auto*, auto*) {};
  fs->cleanup = [](auto*) {};
  fs->translate_name = [](auto*, const char* uri) { return strdup(uri); };
  fs->new_random_access_file = [](auto*, const char* path, auto* file, auto*) {
    file->plugin_file = strdup(path);
  };
  fs->new_writable_file = [](auto*, const char* path, auto* file,
                             auto* status) {
    auto upload = Upload::To(path);
    Report(upload.status(), status);
    if (upload.ok()) file->plugin_file = upload->release();
  };
  // There are no folders, only keys with slashes.
  fs->create_dir = fs->recursively_create_dir =
      fs->delete_dir = [](auto*, const char*, auto*) {};
  fs->delete_file = [](auto*, const char* path, auto* status) {
    Call({"delete", path}, status);
  };
  fs->delete_recursively = [](auto*, const char* path, auto* files,
                              auto* folders, auto* status) {
    *files = *folders = 0;
    Call({"delete_all", path}, status);
  };
  fs->copy_file = [](auto*, const char* from, const char* to, auto* status) {
    Call({"copy", from, to}, status);
  };
  fs->rename_file = [](auto*, const char* from, const char* to, auto* status) {
    Call({"copy", from, to}, status);
    if (TF_GetCode(status) == TF_OK && strcmp(from, to) != 0)
      Call({"delete", from}, status);
  };
  fs->path_exists = [](auto*, const char* path, auto* status) {
    Call({"stat", path}, status);
  };
  fs->stat = Stat;
  fs->get_children = [](auto*, const char* path, char*** names, auto* status) {
    return HandOver(NamesInStore(path, /*folders_only=*/false), names, status);
  };
  fs->get_matching_paths = [](auto*, const char* pattern, char*** paths,
                              auto* status) {
    return HandOver(Glob(pattern, NamesInStore), paths, status);
  };
}

}  // namespace
}  // namespace tfsnap

extern "C" {

void TF_InitPlugin(TF_FilesystemPluginInfo* info) {
  info->plugin_memory_allocate = [](size_t size) { return calloc(1, size); };
  info->plugin_memory_free = free;
  info->num_schemes = 1;
  info->ops = tfsnap::Zeroed<TF_FilesystemPluginOps>();
  TF_SetFilesystemVersionMetadata(info->ops);
  info->ops->scheme = strdup("s3");
  tfsnap::AddFileOps(info->ops);
  tfsnap::AddFileSystemOps(info->ops);
}

}  // extern "C"
