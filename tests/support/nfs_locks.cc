// Preloaded, it gives flock the limits that it has on NFS. While NO_LOCKS is
// set, it is that of a mount whose server has no lock manager.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

extern "C" int flock(int descriptor, int operation) noexcept {
  const bool is_read_only =
      (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY;
  if (std::getenv("NO_LOCKS")) {
    errno = ENOLCK;
  } else if ((operation & LOCK_EX) && is_read_only) {
    errno = EBADF;
  } else {
    return syscall(SYS_flock, descriptor, operation);
  }
  return -1;
}
