// A local file under an exclusive lock. Env has neither locks nor truncation.
#ifndef TFSNAP_KERNELS_SLICES_LOCKED_FILE_H_
#define TFSNAP_KERNELS_SLICES_LOCKED_FILE_H_

#include <sys/stat.h>

#include <memory>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "tensorflow/core/framework/cancellation.h"

namespace tfsnap {

class LockedFile {
 public:
  // Waits for other threads and processes, until Ctrl-C or cancellation.
  // Without `create`, it also opens a file that cannot be locked.
  static absl::StatusOr<std::unique_ptr<LockedFile>> Open(
      const std::string& path, bool create,
      tensorflow::CancellationManager* cancellation);
  ~LockedFile();

  const std::string& path() const { return path_; }
  // Why it is not locked, if so. Nothing may change the file then.
  const absl::Status& lock_status() const { return lock_status_; }
  absl::StatusOr<struct stat> Stat() const;
  // Replaces `out` with exactly these bytes.
  absl::Status Read(int64_t offset, size_t size, std::string* out) const;
  absl::Status Write(int64_t offset, std::string_view bytes);
  absl::Status Truncate(int64_t size);

 private:
  LockedFile(std::string path, int fd) : path_(std::move(path)), fd_(fd) {}

  const std::string path_;
  const int fd_;
  absl::Status lock_status_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_SLICES_LOCKED_FILE_H_
