// Streams the slices, in key order, into a table beside the file.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "absl/cleanup/cleanup.h"
#include "core/base/files.h"
#include "core/base/waiting.h"
#include "kernels/slices/appended_file.h"
#include "tensorflow/core/lib/io/table_builder.h"
#include "tensorflow/core/platform/env.h"
#include "tensorflow/core/util/saved_tensor_slice.pb.h"
#include "tensorflow/core/util/saved_tensor_slice_util.h"

namespace tfsnap {
namespace {

constexpr int kCheckpointVersion = 1;
constexpr int64_t kMergeWritebackBytes = 8 << 20;

std::string EncodeMeta(const SliceSet& slices) {
  tensorflow::SavedTensorSlices message;
  auto* meta = message.mutable_meta();
  meta->mutable_versions()->set_producer(kCheckpointVersion);
  std::map<std::string_view, tensorflow::SavedSliceMeta*> tensors;
  for (const auto& [entry, _] : slices.all()) {
    tensorflow::SavedSliceMeta*& tensor = tensors[entry.name];
    if (!tensor) {
      tensor = meta->add_tensor();
      tensor->set_name(entry.name);
      tensor->set_type(static_cast<tensorflow::DataType>(entry.dtype));
      auto* shape = tensor->mutable_shape();
      for (const auto& dim : entry.dims) shape->add_dim()->set_size(dim.size);
    }
    SliceOf(entry).AsProto(tensor->add_slice());
  }
  return message.SerializeAsString();
}

absl::Status WriteTable(const LockedFile& file, const SliceSet& slices,
                        const std::string& path,
                        tensorflow::CancellationManager* cancellation) {
  std::map<std::string, const SliceSet::Stored*> by_key;
  for (const SliceSet::Stored& slice : slices.all()) {
    by_key[tensorflow::checkpoint::EncodeTensorNameSlice(
        slice.entry.name, SliceOf(slice.entry))] = &slice;
  }
  std::unique_ptr<tensorflow::WritableFile> out;
  TFSNAP_TRY(tensorflow::Env::Default()->NewWritableFile(path, &out));
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const absl::Cleanup closer = [fd] { close(fd); };
  TFSNAP_ASSIGN(const struct stat original, file.Stat());
  fchmod(fd, original.st_mode & 0777);

  tensorflow::table::Options options;
  options.compression = tensorflow::table::kNoCompression;
  tensorflow::table::TableBuilder table(options, out.get());
  table.Add("", EncodeMeta(slices));
  CtrlC ctrl_c;
  absl::Status status;
  std::string value;
  int64_t written_back = 0;
  for (const auto& [key, slice] : by_key) {
    status.Update(table.status());
    status.Update(ctrl_c.Check());
    if (cancellation && cancellation->IsCancelled())
      status.Update(absl::CancelledError("The merge was cancelled."));
    if (status.ok()) status = ReadValue(file, *slice, &value);
    if (!status.ok()) {
      table.Abandon();
      return status;
    }
    table.Add(key, value);
    // The disk works during the merge, so that the final sync has little to do.
    if (table.FileSize() >= written_back + kMergeWritebackBytes) {
      sync_file_range(fd, written_back, 0, SYNC_FILE_RANGE_WRITE);
      written_back = table.FileSize();
    }
  }
  TFSNAP_TRY(table.Finish());
  TFSNAP_TRY(out->Close());
  return MakeDurable(path);
}

}  // namespace

absl::Status Merge(LockedFile* file,
                   tensorflow::CancellationManager* cancellation) {
  TFSNAP_ASSIGN(bool merged, IsMerged(*file));
  if (merged) return absl::OkStatus();
  TFSNAP_TRY(file->lock_status());
  Contents contents;
  TFSNAP_TRY(ReadNewFrames(*file, /*verify=*/false, &contents));
  TFSNAP_ASSIGN(const struct stat stat, file->Stat());

  std::error_code error;
  const auto target = std::filesystem::canonical(file->path(), error);
  if (error) return absl::ErrnoToStatus(error.value(), file->path());
  // The lock guards this name too, so a later merge clears a killed one's file.
  const std::string temporary =
      target.parent_path() / ("." + target.filename().string() + ".merging");
  unlink(temporary.c_str());
  absl::Status status =
      WriteTable(*file, contents.slices, temporary, cancellation);
  if (status.ok() && rename(temporary.c_str(), target.c_str()) != 0) {
    status = absl::ErrnoToStatus(errno, "Cannot replace " + file->path());
  }
  if (!status.ok()) {
    unlink(temporary.c_str());
    return status;
  }
  if (stat.st_size > contents.end)
    LogRecovery(*file, stat.st_size - contents.end);
  Forget(contents);
  return MakeDurable(target.parent_path());
}

}  // namespace tfsnap
