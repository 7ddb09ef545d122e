// The physical limit: read() or write() and CRC32C, and nothing else.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "core/format/crc32c.cc"

namespace {
constexpr int64_t kStep = 256 << 10;     // Stays in the processor's cache.
constexpr int64_t kWriteback = 1 << 20;  // As tfsnap starts it.
}  // namespace

// Each returns the file's checksum, or -1.
extern "C" int64_t read_file(const char* path) {
  thread_local const auto buffer = std::make_unique<char[]>(kStep);
  const int fd = open(path, O_RDONLY);
  uint32_t crc = 0;
  ssize_t got;
  while ((got = read(fd, buffer.get(), kStep)) > 0) {
    crc = tfsnap::Crc32c({buffer.get(), static_cast<size_t>(got)}, crc);
  }
  return close(fd) == 0 && got == 0 ? int64_t{crc} : -1;
}

extern "C" int64_t write_file(const char* path, const char* data,
                              int64_t size) {
  const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
  uint32_t crc = 0;
  bool ok = true;
  for (int64_t at = 0; ok && at < size; at += kStep) {
    const size_t step = std::min(kStep, size - at);
    crc = tfsnap::Crc32c({data + at, step}, crc);
    ok = write(fd, data + at, step) == step;
    if (const int64_t end = at + step; end % kWriteback == 0) {
      sync_file_range(fd, end - kWriteback, kWriteback, SYNC_FILE_RANGE_WRITE);
    }
  }
  ok = ok && fsync(fd) == 0;
  return close(fd) == 0 && ok ? int64_t{crc} : -1;
}
