#include "core/base/durable_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "core/base/files.h"
#include "core/base/host.h"

namespace tfsnap {
namespace {

// Aligned writes of this size get large pages in the kernel's cache, which are
// cheaper to write and then to read.
constexpr size_t kWriteBytes = 256 << 10;
constexpr int64_t kWritebackBytes = 1 << 20;

class LocalFile : public DurableFile {
 public:
  LocalFile(std::string path, int descriptor)
      : path_(std::move(path)), descriptor_(descriptor) {}
  ~LocalFile() override {
    if (descriptor_ >= 0) close(descriptor_);
  }

  absl::Status Append(absl::string_view bytes) override {
    while (!bytes.empty()) {
      const auto step = bytes.substr(0, kWriteBytes - held_.size());
      bytes.remove_prefix(step.size());
      if (step.size() == kWriteBytes) {
        TFSNAP_TRY(Write(step));
      } else if (held_.append(step.data(), step.size()).size() == kWriteBytes) {
        TFSNAP_TRY(WriteHeld());
      }
      if (written_ - written_back_ >= kWritebackBytes) SendToDisk();
    }
    return absl::OkStatus();
  }

  absl::Status StartWriteback() override {
    TFSNAP_TRY(WriteHeld());
    SendToDisk();
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    TFSNAP_TRY(WriteHeld());
    TFSNAP_TRY(MakeDurable(descriptor_, path_));
    return close(std::exchange(descriptor_, -1)) == 0
               ? absl::OkStatus()
               : absl::ErrnoToStatus(errno, path_);
  }

 private:
  absl::Status Write(absl::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t done = write(descriptor_, bytes.data(), bytes.size());
      if (done < 0 && errno == EINTR) continue;
      if (done < 0) return absl::ErrnoToStatus(errno, path_);
      bytes.remove_prefix(done);
      written_ += done;
    }
    return absl::OkStatus();
  }

  absl::Status WriteHeld() {
    TFSNAP_TRY(Write(held_));
    held_.clear();
    return absl::OkStatus();
  }

  void SendToDisk() {
    sync_file_range(descriptor_, std::exchange(written_back_, written_), 0,
                    SYNC_FILE_RANGE_WRITE);
  }

  const std::string path_;
  int descriptor_;
  std::string held_;
  int64_t written_ = 0, written_back_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<DurableFile>> DurableFile::Create(
    const std::string& path) {
  if (!IsLocal(path)) return host::CreateInStore(path);
  const int descriptor =
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, path);
  return std::make_unique<LocalFile>(path, descriptor);
}

}  // namespace tfsnap
