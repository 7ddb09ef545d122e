#include "core/sources/disk_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <vector>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "core/base/log.h"
#include "core/base/shared_by_key.h"
#include "core/base/timing.h"

namespace tfsnap {

namespace {

constexpr char kSuffix[] =
    ".tfsnap";  // No other file in the folder is touched.
constexpr int64_t kPage = 4096;
constexpr int64_t kLeastPrefix = 64 << 10;
constexpr int64_t kFullSeconds = 60;  // Between two searches for room.

int64_t OnDisk(int64_t size) { return (size + kPage - 1) / kPage * kPage; }

}  // namespace

// Holds the lock. A process that is stopped while it has that must not hold up
// the others, so they wait only briefly.
//
// NFS locks a range of bytes for the open file, which must be writable and no
// folder. A mount may have no locks at all. Then only the threads of a process
// take turns, and a race between processes can leave the sum wrong, but no row.
class DiskCache::Usage {
 public:
  explicit Usage(const std::string& folder) {
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    file_ = OpenFile::At(folder + "/tfsnap-usage", O_RDWR | O_CREAT);
    for (int tries = 0;
         file_ && flock(file_->descriptor(), LOCK_EX | LOCK_NB) != 0; ++tries) {
      if (errno != EWOULDBLOCK && errno != EINTR) {
        TakeTurnInProcess(folder, errno);
        return;
      }
      if (tries == 1000) file_.reset(), is_busy_ = true;
      absl::SleepFor(absl::Milliseconds(1));
    }
  }
  // Closing would not do, if the process has been forked meanwhile.
  ~Usage() {
    if (file_) flock(file_->descriptor(), LOCK_UN);
  }

  bool locked() const { return file_ != nullptr; }
  bool is_busy() const { return is_busy_; }
  // A number that is damaged or missing reads as too large, and is counted
  // anew.
  int64_t Get() const {
    int64_t both[2] = {};
    const bool whole =
        file_->Read(0, sizeof both, reinterpret_cast<char*>(both)) ==
        sizeof both;
    return whole && both[0] == ~both[1] && both[0] >= 0 ? both[0] : INT64_MAX;
  }
  bool Set(int64_t bytes) const {
    const int64_t both[] = {bytes, ~bytes};
    return file_->Write(0, {reinterpret_cast<const char*>(both), sizeof both});
  }

 private:
  void TakeTurnInProcess(const std::string& folder, int error) {
    TFSNAP_WARN_ONCE
        << "tfsnap cannot lock its cache in " << folder << ": "
        << std::strerror(error)
        << ". Processes that share it may together exceed `cache_bytes`. Use a "
           "local disk, or mount it with locks.";
    mutex_ = SharedInProcess<std::mutex>(folder);
    turn_ = std::unique_lock(*mutex_);
  }

  std::shared_ptr<OpenFile> file_;
  bool is_busy_ = false;
  std::shared_ptr<std::mutex> mutex_;
  std::unique_lock<std::mutex> turn_;
};

template <typename Spared>
int64_t DiskCache::Trim(int64_t most, const Spared& spared) const {
  std::vector<std::tuple<absl::Time, std::string, int64_t>> entries;
  int64_t total = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder_, error), end;
       next != end; next.increment(error)) {
    const std::string name = next->path().filename();
    struct stat found;
    if (!absl::EndsWith(name, kSuffix) ||
        lstat(next->path().c_str(), &found) != 0 || !S_ISREG(found.st_mode))
      continue;
    total += OnDisk(found.st_size);
    const absl::Time used = absl::TimeFromTimespec(found.st_mtim);
    if (!spared(name, used))
      entries.emplace_back(used, next->path(), OnDisk(found.st_size));
  }
  std::sort(entries.begin(), entries.end());
  for (const auto& [_, path, size] : entries) {
    if (total <= most) break;
    // Emptied first, since it would keep its room while another process has it
    // open.
    if (truncate(path.c_str(), 0) == 0) total -= size;
    unlink(path.c_str());
  }
  return total;
}

// The file that has the sum takes a page too.
DiskCache::DiskCache(std::string folder, int64_t bytes)
    : folder_(std::move(folder)), bytes_(bytes - kPage), opened_(absl::Now()) {
  if (const Usage usage(folder_); usage.locked() && usage.Get() > bytes_)
    usage.Set(
        Trim(bytes_, [](const std::string&, absl::Time) { return false; }));
}

std::string DiskCache::PathOf(const std::string& name) const {
  return folder_ + "/" + name + kSuffix;
}

std::shared_ptr<OpenFile> DiskCache::Find(const std::string& name) const {
  auto entry = OpenFile::At(PathOf(name), O_RDWR | O_NOFOLLOW);
  if (entry) futimens(entry->descriptor(), nullptr);
  return entry;
}

// Epochs come round in a cycle, so making room for one entry of a dataset by
// deleting another would leave none for the next epoch. What is in use stays.
std::shared_ptr<OpenFile> DiskCache::Add(const std::string& name,
                                         int64_t size) {
  const int64_t now = absl::ToUnixSeconds(timing::Now());
  std::shared_ptr<OpenFile> entry = Find(name);
  if ((entry && entry->size() >= size) || now < full_until_) return entry;
  const Usage usage(folder_);
  if (usage.is_busy()) return entry;  // A later read tries again.
  if (!usage.locked()) return WarnOfFailure(), entry;
  entry = Find(name);
  const int64_t had = entry ? OnDisk(entry->size()) : 0,
                more = OnDisk(size) - had;
  int64_t used = usage.Get();
  if (used > bytes_ - more) {
    const std::string snapshot = name.substr(0, name.find('-') + 1);
    // Some room to spare saves a search for each entry.
    used = Trim(bytes_ - more - bytes_ / 16,
                [&](const std::string& other, absl::Time last) {
                  return last >= opened_ || absl::StartsWith(other, snapshot);
                });
  }
  const int64_t length = std::min(size, (bytes_ - used + had) / kPage * kPage);
  if (length < size) full_until_ = now + kFullSeconds;
  if (length < std::min(size, kLeastPrefix) ||
      (entry && length <= entry->size())) {
    usage.Set(used);
    return entry;
  }
  // The sum goes first, so that a kill can leave it only too large.
  if (usage.Set(used + OnDisk(length) - had))
    entry = OpenFile::At(PathOf(name), O_RDWR | O_CREAT | O_NOFOLLOW);
  if (!entry || ftruncate(entry->descriptor(), length) != 0) WarnOfFailure();
  return entry;
}

void DiskCache::Fill(const OpenFile& entry, int64_t offset,
                     absl::string_view bytes) {
  const int64_t room = entry.size() - offset;
  if (room > 0 && !entry.Write(offset, bytes.substr(0, room))) WarnOfFailure();
}

void DiskCache::WarnOfFailure() {
  const std::string cause = std::strerror(errno);
  if (has_warned_.exchange(true)) return;
  Log(Severity::kWarning)
      << "tfsnap cannot write to its cache in " << folder_ << ": " << cause
      << ". It reads on from the snapshot. Make room there, or lower "
         "`cache_bytes`.";
}

}  // namespace tfsnap
