#include "kernels/write/durable_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "kernels/common/files.h"
#include "tensorflow/core/platform/env.h"

namespace tfsnap {
namespace {

constexpr int64_t kWritebackBytes = 1 << 20;

}  // namespace

absl::StatusOr<std::unique_ptr<DurableFile>> DurableFile::Create(
    std::string path) {
  std::unique_ptr<DurableFile> file(new DurableFile(path));
  TFSNAP_TRY(tensorflow::Env::Default()->NewWritableFile(path, &file->file_));
  if (IsLocal(path))
    file->descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  return file;
}

DurableFile::~DurableFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status DurableFile::Append(std::string_view bytes) {
  TFSNAP_TRY(file_->Append(bytes));
  size_ += bytes.size();
  // Whole steps only: a page that is on its way out is slow to write to again.
  const int64_t due = (size_ - BUFSIZ) / kWritebackBytes * kWritebackBytes;
  if (descriptor_ >= 0 && due > written_back_) {
    sync_file_range(descriptor_, written_back_, due - written_back_,
                    SYNC_FILE_RANGE_WRITE);
    written_back_ = due;
  }
  return absl::OkStatus();
}

absl::Status DurableFile::StartWriteback() {
  if (descriptor_ < 0) return absl::OkStatus();
  TFSNAP_TRY(file_->Flush());
  sync_file_range(descriptor_, written_back_, 0, SYNC_FILE_RANGE_WRITE);
  return absl::OkStatus();
}

absl::Status DurableFile::Finish() {
  TFSNAP_TRY(file_->Close());
  return MakeDurable(path_);
}

}  // namespace tfsnap
