#include "kernels/slices/locked_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/base/waiting.h"
#include "kernels/host/tensors.h"

namespace tfsnap {
namespace {

absl::Status CannotLock(const std::string& path, int error) {
  // NFS gives an exclusive lock only on a file that is open for writing.
  if (error == EBADF) {
    return absl::PermissionDeniedError(absl::StrCat(
        "Cannot lock ", path, ", since it is read-only. Make it writable."));
  }
  return FailedPrecondition(
      "Cannot lock ", path, ": ", std::strerror(error),
      ". Use a local disk, or mount its file system with locks.");
}

}  // namespace

absl::StatusOr<std::unique_ptr<LockedFile>> LockedFile::Open(
    const std::string& path, bool create,
    tensorflow::CancellationManager* cancellation) {
  for (;;) {
    int fd =
        open(path.c_str(),
             O_RDWR | O_CLOEXEC | O_NONBLOCK | (create ? O_CREAT : 0), 0666);
    // A merge has nothing to write in a checkpoint that is finished.
    if (fd < 0 && !create && (errno == EACCES || errno == EROFS)) {
      fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    }
    if (fd < 0) {
      const int error = errno;
      const char* remedy =
          create ? " (make its folder first)" : " (append to it first)";
      return absl::ErrnoToStatus(
          error,
          absl::StrCat("Cannot open ", path, error == ENOENT ? remedy : ""));
    }
    std::unique_ptr<LockedFile> file(new LockedFile(path, fd));
    TFSNAP_TRY(Wait(absl::InfiniteDuration(), CancelledBy(cancellation),
                    [&]() -> absl::StatusOr<WaitStatus> {
                      if (flock(fd, LOCK_EX | LOCK_NB) == 0)
                        return WaitStatus{true};
                      if (errno == EWOULDBLOCK || errno == EINTR) {
                        return WaitStatus{
                            false, 0, "for another append or merge to " + path};
                      }
                      file->lock_status_ = CannotLock(path, errno);
                      return WaitStatus{true};
                    }));
    if (create) TFSNAP_TRY(file->lock_status_);
    TFSNAP_ASSIGN(const struct stat locked, file->Stat());
    if (!S_ISREG(locked.st_mode))
      return FailedPrecondition(path, " is not a regular file.");
    // A merge may have put another file at the path during the wait.
    struct stat named;
    if (stat(path.c_str(), &named) == 0 && named.st_ino == locked.st_ino &&
        named.st_dev == locked.st_dev) {
      return file;
    }
  }
}

LockedFile::~LockedFile() {
  // A forked child may share the descriptor, so closing it is not enough.
  flock(fd_, LOCK_UN);
  close(fd_);
}

absl::StatusOr<struct stat> LockedFile::Stat() const {
  struct stat result;
  if (fstat(fd_, &result) != 0) return absl::ErrnoToStatus(errno, path_);
  return result;
}

absl::Status LockedFile::Read(int64_t offset, size_t size,
                              std::string* out) const {
  out->resize(size);
  for (size_t done = 0; done < size;) {
    const ssize_t got =
        pread(fd_, out->data() + done, size - done, offset + done);
    if (got == 0) return DataLoss("it has shrunk while it was locked");
    if (got < 0 && errno != EINTR)
      return absl::ErrnoToStatus(errno, "Cannot read " + path_);
    done += std::max<ssize_t>(got, 0);
  }
  return absl::OkStatus();
}

absl::Status LockedFile::Write(int64_t offset, std::string_view bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t put =
        pwrite(fd_, bytes.data() + done, bytes.size() - done, offset + done);
    if (put < 0 && errno != EINTR) {
      return absl::ErrnoToStatus(errno == EFBIG ? ENOSPC : errno,
                                 "This append to " + path_ +
                                     " is lost, and the earlier ones are kept");
    }
    done += std::max<ssize_t>(put, 0);
  }
  return absl::OkStatus();
}

absl::Status LockedFile::Truncate(int64_t size) {
  if (ftruncate(fd_, size) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "Cannot truncate " + path_);
}

}  // namespace tfsnap
