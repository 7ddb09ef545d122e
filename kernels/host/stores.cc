// The core's stores are TensorFlow's file systems.
#include "core/base/host.h"
#include "kernels/host/gcs.h"
#include "tensorflow/core/platform/env.h"

namespace tfsnap {

namespace {

// An object store has made a file durable by the time that it is closed.
class RemoteFile : public DurableFile {
 public:
  explicit RemoteFile(std::unique_ptr<tensorflow::WritableFile> file)
      : file_(std::move(file)) {}

  absl::Status Append(absl::string_view bytes) override {
    return file_->Append(bytes);
  }
  absl::Status StartWriteback() override { return absl::OkStatus(); }
  absl::Status Finish() override { return file_->Close(); }

 private:
  const std::unique_ptr<tensorflow::WritableFile> file_;
};

}  // namespace

absl::StatusOr<ReadAt> host::OpenInStore(const std::string& path) {
  if (auto unbuffered = OpenUnbuffered(path)) return *std::move(unbuffered);
  std::unique_ptr<tensorflow::RandomAccessFile> opened;
  TFSNAP_TRY(tensorflow::Env::Default()->NewRandomAccessFile(path, &opened));
  return [file = std::shared_ptr(std::move(opened))](
             int64_t offset, size_t size, char* out) -> absl::StatusOr<size_t> {
    if (size == 0) return 0;
    absl::string_view got;
    const absl::Status status = file->Read(offset, size, &got, out);
    if (!status.ok() && !absl::IsOutOfRange(status)) return status;
    if (got.data() != out) got.copy(out, got.size());
    return got.size();
  };
}

absl::StatusOr<FileStamp> host::StampInStore(const std::string& path) {
  tensorflow::FileStatistics found;
  TFSNAP_TRY(tensorflow::Env::Default()->Stat(path, &found));
  return FileStamp{found.length, found.mtime_nsec};
}

absl::Status host::FindInStore(const std::string& path) {
  return tensorflow::Env::Default()->FileExists(path);
}

absl::StatusOr<std::vector<std::string>> host::ListInStore(
    const std::string& folder) {
  std::vector<std::string> names;
  TFSNAP_TRY(tensorflow::Env::Default()->GetChildren(folder, &names));
  return names;
}

absl::StatusOr<std::unique_ptr<DurableFile>> host::CreateInStore(
    const std::string& path) {
  std::unique_ptr<tensorflow::WritableFile> file;
  TFSNAP_TRY(tensorflow::Env::Default()->NewWritableFile(path, &file));
  return std::make_unique<RemoteFile>(std::move(file));
}

}  // namespace tfsnap

// For python/tfsnap/_fs/gfile_store.py. It returns the status code.
extern "C" int tfsnap_read_range(const char* path, int64_t offset, size_t* size,
                                 char* out, char* message, size_t room) {
  const auto read = tfsnap::OpenForReading(path);
  const auto got = read.ok() ? (*read)(offset, *size, out) : read.status();
  *size = got.value_or(0);
  std::snprintf(message, room, "%s",
                std::string(got.status().message()).c_str());
  return got.status().raw_code();
}
