#include "core/base/open_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

namespace tfsnap {

namespace {

std::atomic<rlim_t> open_files{0};

struct stat StatOf(int descriptor) {
  struct stat found = {};
  fstat(descriptor, &found);
  return found;
}

// Repeats a read or a write until it is whole, and says how far it has got.
template <typename Call>
size_t Repeated(size_t size, const Call& call) {
  size_t done = 0;
  while (done < size) {
    const ssize_t more = call(done);
    if (more < 0 && errno == EINTR) continue;
    if (more <= 0) break;
    done += more;
  }
  return done;
}

}  // namespace

std::shared_ptr<OpenFile> OpenFile::At(const std::string& path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0666);
  return std::shared_ptr<OpenFile>(descriptor < 0 ? nullptr
                                                  : new OpenFile(descriptor));
}

OpenFile::OpenFile(int descriptor) : descriptor_(descriptor) { ++open_files; }

OpenFile::~OpenFile() {
  close(descriptor_);
  --open_files;
}

bool OpenFile::MayKeep() {
  constexpr rlim_t kMostKept = 256;
  if (open_files > kMostKept) return false;
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  return open_files <= limit.rlim_cur / 8;
}

size_t OpenFile::Read(int64_t offset, size_t size, char* out) const {
  return Repeated(size, [&](size_t done) {
    return pread(descriptor_, out + done, size - done, offset + done);
  });
}

bool OpenFile::Write(int64_t offset, absl::string_view bytes) const {
  return bytes.size() == Repeated(bytes.size(), [&](size_t done) {
           return pwrite(descriptor_, bytes.data() + done, bytes.size() - done,
                         offset + done);
         });
}

int64_t OpenFile::size() const { return StatOf(descriptor_).st_size; }

bool OpenFile::HasNoHoles() const {
  const struct stat found = StatOf(descriptor_);
  return found.st_blocks * 512 >= found.st_size;
}

bool OpenFile::IsDeleted() const { return StatOf(descriptor_).st_nlink == 0; }

int64_t OpenFile::Version() const {
  const timespec changed = StatOf(descriptor_).st_ctim;
  return changed.tv_sec * 1'000'000'000 + changed.tv_nsec;
}

}  // namespace tfsnap
