#include "core/sources/index_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "core/base/durable_file.h"
#include "core/base/log.h"
#include "core/format/crc32c.h"

namespace tfsnap {

namespace {

std::string UsersIndexFolder() {
  const char *cache = std::getenv("XDG_CACHE_HOME"),
             *home = std::getenv("HOME");
  if (cache && *cache) return absl::StrCat(cache, "/tfsnap/indexes");
  return absl::StrCat(home ? home : "", "/.cache/tfsnap/indexes");
}

}  // namespace

IndexFolder::IndexFolder(const std::string& folder)
    : folder_(folder.empty() ? UsersIndexFolder() : folder) {}

absl::StatusOr<Commit> IndexFolder::Summary(const std::string& version) const {
  std::string start(kRecordSummaryBytes, 0);
  const absl::StatusOr<ReadAt> read = OpenForReading(PathOf(version));
  if (read.ok()) (*read)(0, start.size(), start.data()).IgnoreError();
  const absl::StatusOr<Commit> summary = ParseRecordSummary(start);
  return summary.ok() ? summary : absl::NotFoundError(PathOf(version));
}

absl::StatusOr<std::string> IndexFolder::Blocks(
    const std::string& version) const {
  std::string index = ReadFile(PathOf(version)).value_or("");
  const absl::StatusOr<Commit> summary = ParseRecordSummary(index);
  index.erase(0, kRecordSummaryBytes);
  if (summary.ok() && summary->index_crc == Crc32c(index)) return index;
  return absl::NotFoundError(PathOf(version));
}

bool IndexFolder::TryClaim(const std::string& version,
                           std::shared_ptr<void>* claim) const {
  if (!IsLocal(folder_)) return true;
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  const std::string path = PathOf(version) + ".lock";
  const std::shared_ptr<OpenFile> file = OpenFile::At(path, O_RDWR | O_CREAT);
  if (!file) return true;
  if (flock(file->descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return false;
  // Whoever locks the deleted file then finds the index.
  *claim = std::shared_ptr<void>(file.get(), [file, path](void*) {
    unlink(path.c_str());
    flock(file->descriptor(), LOCK_UN);
  });
  return true;
}

absl::Status IndexFolder::Write(const std::string& path,
                                const std::string& index) const {
  if (!IsLocal(path)) {
    TFSNAP_ASSIGN(const auto file, DurableFile::Create(path));
    TFSNAP_TRY(file->Append(index));
    return file->Finish();
  }
  const std::string temporary = absl::StrCat(path, ".", std::random_device()());
  const auto file = OpenFile::At(temporary, O_WRONLY | O_CREAT | O_EXCL);
  if (file && file->Write(0, index) &&
      std::rename(temporary.c_str(), path.c_str()) == 0)
    return absl::OkStatus();
  const absl::Status status = absl::ErrnoToStatus(errno, path);
  unlink(temporary.c_str());
  return status;
}

bool IndexFolder::Keep(const std::string& version,
                       const std::string& index) const {
  const absl::Status status = Write(PathOf(version), index);
  if (status.ok()) return true;
  TFSNAP_WARN_ONCE << "tfsnap cannot keep the indexes of TFRecord files: "
                   << status.message()
                   << ". Each run will build them again. Pass a folder that it "
                      "can write to as `index`.";
  return false;
}

}  // namespace tfsnap
