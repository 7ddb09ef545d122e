#include "core/base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "core/base/host.h"
#include "core/base/open_file.h"

namespace tfsnap {

bool IsLocal(absl::string_view path) { return !absl::StrContains(path, "://"); }

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t guess) {
  // Most are small, and asking an object store for a size costs a request. A
  // file that is still growing reads short; its checksum then tells.
  TFSNAP_ASSIGN(ReadAt read, OpenForReading(path));
  std::string bytes;
  for (size_t wanted = guess;;
       wanted = std::min<size_t>(16 * wanted, 64 << 20)) {
    const size_t had = bytes.size();
    bytes.resize(had + wanted);
    TFSNAP_ASSIGN(size_t got, read(had, wanted, bytes.data() + had));
    bytes.resize(had + got);
    if (got < wanted) return bytes;
  }
}

absl::StatusOr<bool> HasFile(const std::string& path) {
  if (IsLocal(path)) return Exists(path);
  char byte;
  auto read = OpenForReading(path);
  const absl::Status status =
      read.ok() ? (*read)(0, 1, &byte).status() : read.status();
  if (status.ok() || absl::IsNotFound(status)) return status.ok();
  return status;
}

absl::StatusOr<std::vector<std::string>> NamesIn(const std::string& folder) {
  if (!IsLocal(folder)) return host::ListInStore(folder);
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder, error), end;
       next != end; next.increment(error)) {
    names.push_back(next->path().filename());
  }
  if (error) return absl::ErrnoToStatus(error.value(), folder);
  return names;
}

absl::StatusOr<bool> IsListed(const std::string& path) {
  const size_t slash = path.rfind('/');
  const auto names = NamesIn(path.substr(0, slash));
  const absl::Status& status = names.status();
  // A local folder may be a file, or let this user read files and not list
  // them.
  const bool has_no_listing =
      absl::IsNotFound(status) ||
      (IsLocal(path) && (absl::IsFailedPrecondition(status) ||
                         absl::IsPermissionDenied(status)));
  if (!status.ok() && !has_no_listing) return status;
  return names.ok() && absl::c_linear_search(*names, path.substr(slash + 1));
}

absl::StatusOr<FileStamp> StampOf(const std::string& path) {
  if (!IsLocal(path)) return host::StampInStore(path);
  struct stat found;
  if (stat(path.c_str(), &found) != 0) return absl::ErrnoToStatus(errno, path);
  // Unlike the time of the last write, this one cannot be set back.
  return FileStamp{found.st_size,
                   absl::ToUnixNanos(absl::TimeFromTimespec(found.st_ctim))};
}

absl::StatusOr<int64_t> FileSize(const std::string& path) {
  TFSNAP_ASSIGN(const FileStamp stamp, StampOf(path));
  return stamp.size;
}

absl::StatusOr<bool> Exists(const std::string& path) {
  if (IsLocal(path)) return access(path.c_str(), F_OK) == 0;
  const absl::Status status = host::FindInStore(path);
  if (status.ok() || absl::IsNotFound(status)) return status.ok();
  return status;
}

absl::StatusOr<ReadAt> OpenForReading(const std::string& path) {
  if (!IsLocal(path)) return host::OpenInStore(path);
  const std::shared_ptr<OpenFile> file = OpenFile::At(path, O_RDONLY);
  if (!file) return absl::ErrnoToStatus(errno, path);
  return [file, path](int64_t offset, size_t size,
                      char* out) -> absl::StatusOr<size_t> {
    errno = 0;
    const size_t got = file->Read(offset, size, out);
    if (got < size && errno && errno != EINTR)
      return absl::ErrnoToStatus(errno, path);
    return got;
  };
}

absl::StatusOr<ReadAt> OpenForStreaming(const std::string& path, size_t ahead) {
  struct Held {
    int64_t begin = 0, last_read = 0;
    std::string bytes;
    bool ends_file = false;
  };
  TFSNAP_ASSIGN(ReadAt read, OpenForReading(path));
  if (IsLocal(path)) return read;
  return [read = std::move(read), ahead = static_cast<int64_t>(ahead),
          held = std::make_shared<Held>()](
             int64_t offset, size_t size, char* out) -> absl::StatusOr<size_t> {
    int64_t end = held->begin + held->bytes.size();
    if (held->bytes.empty() || offset < held->begin || offset > end + ahead) {
      *held = {offset, offset, "", false};
      end = offset;
    }
    if (const int64_t lacking = offset + size - end;
        lacking > 0 && !held->ends_file) {
      // A reader may look past a stretch before it reads that.
      const int64_t keep_from = std::min({held->last_read, offset, end});
      held->bytes.erase(0, keep_from - held->begin);
      held->begin = keep_from;
      std::string more(std::max(lacking, ahead), '\0');
      TFSNAP_ASSIGN(const size_t got, read(end, more.size(), more.data()));
      held->ends_file = got < more.size();
      held->bytes.append(more, 0, got);
    }
    held->last_read = offset;
    return held->bytes.copy(
        out, size, std::min<size_t>(offset - held->begin, held->bytes.size()));
  };
}

absl::Status MakeDurable(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, path);
  const absl::Status status = MakeDurable(descriptor, path);
  close(descriptor);
  return status;
}

absl::Status MakeDurable(int descriptor, const std::string& path) {
  // Some mounted file systems have no fsync, and say so in these two ways.
  const bool ok = fsync(descriptor) == 0 || errno == EINVAL || errno == ENOSYS;
  return ok ? absl::OkStatus() : absl::ErrnoToStatus(errno, path);
}

absl::Status InFile(const std::string& path, const absl::Status& status) {
  const char* remedy =
      ". Copy it again from a good copy, or save the snapshot anew.";
  if (absl::IsNotFound(status)) return DataLoss(path, " is missing", remedy);
  if (absl::IsDataLoss(status)) {
    return DataLoss(path, " is damaged: ", status.message(), remedy);
  }
  if (absl::IsUnimplemented(status)) {
    return absl::UnimplementedError(absl::StrCat(
        "Cannot read ", path, ": ", status.message(), ". Upgrade tfsnap."));
  }
  return status;
}

}  // namespace tfsnap
