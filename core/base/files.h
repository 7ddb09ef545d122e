// Files on a local disk or in the host's stores, and errors that name the file.
#ifndef TFSNAP_CORE_BASE_FILES_H_
#define TFSNAP_CORE_BASE_FILES_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/base/status.h"

namespace tfsnap {

// Reads `size` bytes at `offset`, fewer only at the end, and says how many.
using ReadAt =
    std::function<absl::StatusOr<size_t>(int64_t offset, size_t size, char*)>;

// Whether `path` has no scheme, so that POSIX calls work on it.
bool IsLocal(absl::string_view path);

// One request does for a file that is smaller than `guess`.
absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     size_t guess = 16 << 10);
// What shows, for the cost of one request, that a file has been written to.
struct FileStamp {
  int64_t size, time;  // The time is in nanoseconds.
};
absl::StatusOr<FileStamp> StampOf(const std::string& path);
absl::StatusOr<int64_t> FileSize(const std::string& path);
absl::StatusOr<bool> Exists(const std::string& path);
// The same, but spares an object store the listing that looks for a folder.
absl::StatusOr<bool> HasFile(const std::string& path);
// NotFound if there is no such folder.
absl::StatusOr<std::vector<std::string>> NamesIn(const std::string& folder);
// Whether a file is in its folder. NFS and gcsfuse cache lookups, but not this.
absl::StatusOr<bool> IsListed(const std::string& path);
absl::StatusOr<ReadAt> OpenForReading(const std::string& path);
// For small reads that go forward, on one thread. From a store it fetches at
// least `ahead` bytes with each request.
absl::StatusOr<ReadAt> OpenForStreaming(const std::string& path, size_t ahead);

// Makes a local file or folder durable.
absl::Status MakeDurable(const std::string& path);
absl::Status MakeDurable(int descriptor, const std::string& path);

// Turns what a parser or a read says about a snapshot's file into an error with
// the path and the remedy. A missing file counts as damage.
absl::Status InFile(const std::string& path, const absl::Status& status);

template <typename T>
absl::StatusOr<T> InFile(const std::string& path, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return InFile(path, result.status());
}

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_FILES_H_
