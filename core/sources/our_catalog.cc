// A finished snapshot opens from its manifest; an unfinished one is followed
// through its log, by probing for the next file.
#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "core/base/files.h"
#include "core/base/timing.h"
#include "core/format/crc32c.h"
#include "core/sources/catalog.h"
#include "core/sources/replaced.h"

namespace tfsnap {
namespace {

class OurCatalog : public Catalog {
 public:
  explicit OurCatalog(ChunkFolder folder)
      : folder_(std::make_shared<ChunkFolder>(std::move(folder))) {
    identity = absl::BytesToHexString(header_.identity);
  }

  absl::Status Refresh() override {
    return UnlessReplaced(root_, identity, ReadOn());
  }

  absl::StatusOr<std::string> WriterStatus() override {
    const absl::Time now = timing::Now();
    if (now - lease_checked_ >= timing::kLeaseCheck) {
      lease_checked_ = now;
      const auto plan = ReadFile(root_ + "/tfsnap/plan");
      if (absl::IsNotFound(plan.status()) ||
          (plan.ok() &&
           ParsePlan(*plan).value_or(header_).identity != header_.identity)) {
        return FailedPrecondition(
            "The snapshot at ", root_,
            " was deleted or replaced while it was being read. Load it again.");
      }
      const std::string lease = ReadFile(root_ + "/tfsnap/lease").value_or("");
      if (lease != lease_) lease_changed_ = now;
      lease_ = lease;
    }
    if (now - lease_changed_ < timing::kLeaseExpiry) return "";
    return ", but its writer has died; the reader goes on once the save is run "
           "again with resume=True";
  }

 private:
  absl::Status ReadOn() {
    // DONE is written after the manifest, so it is looked at before it.
    TFSNAP_ASSIGN(bool done, HasFile(root_ + "/DONE"));
    const std::string path = root_ + "/tfsnap/manifest";
    absl::StatusOr<Commits> manifest = Read(path, ParseManifest);
    if (!done && MayBeUnfinished(manifest.status())) return FollowLog();
    TFSNAP_ASSIGN(const bool is_stale, MayBeStale(path, manifest.status()));
    if (is_stale) return FollowLog();
    TFSNAP_TRY(InFile(path, manifest.status()));
    const std::vector<Commit>& commits = manifest->commits;
    uint32_t crc = 0;
    for (size_t i = 0; i < std::min(chunks.size(), commits.size()); ++i) {
      crc = Crc32c(commits[i].Encode(), crc);
    }
    if (crc != chunks_crc_) return Diverged();
    for (size_t i = chunks.size(); i < commits.size(); ++i) {
      TFSNAP_TRY(InFile(path, Append(commits[i])));
    }
    complete = true;
    ++progress;
    return absl::OkStatus();
  }

  // Where files do not appear atomically, the newest may be half there.
  static bool MayBeUnfinished(const absl::Status& status) {
    return absl::IsNotFound(status) || absl::IsDataLoss(status);
  }

  // Whether a file that must be there may only seem missing, because this host
  // has looked for it too early.
  absl::StatusOr<bool> MayBeStale(const std::string& path,
                                  const absl::Status& status) {
    if (!absl::IsNotFound(status)) return false;
    if (std::exchange(missed_, path) != path) missed_since_ = timing::Now();
    if (timing::Now() - missed_since_ >= timing::kStaleLookup) return false;
    return IsListed(path);
  }

  absl::Status Diverged() const {
    return FailedPrecondition(
        "The snapshot at ", root_,
        " no longer begins with what this reader has read of it. Its log was "
        "set back or replaced during the save. Load it again.");
  }

  absl::StatusOr<Commits> Read(
      const std::string& path,
      absl::StatusOr<Commits> (*parse)(absl::string_view)) const {
    TFSNAP_ASSIGN(std::string file, ReadFile(path));
    TFSNAP_ASSIGN(Commits commits, parse(file));
    if (commits.header.identity != header_.identity) {
      return DataLoss("it belongs to another snapshot");
    }
    return commits;
  }

  std::string LogPath(int64_t n) const {
    return absl::StrFormat("%s/tfsnap/log/%08d", root_, n);
  }

  absl::Status FollowLog() {
    for (;; ++next_log_) {
      const std::string path = LogPath(next_log_);
      absl::StatusOr<Commits> log = Read(path, ParseLog);
      if (MayBeUnfinished(log.status())) {
        TFSNAP_ASSIGN(bool has_successor, HasFile(LogPath(next_log_ + 1)));
        if (!has_successor) return absl::OkStatus();
        log = Read(path, ParseLog);
        TFSNAP_ASSIGN(const bool is_stale, MayBeStale(path, log.status()));
        if (is_stale) return absl::OkStatus();
      }
      TFSNAP_TRY(InFile(path, log.status()));
      for (const Commit& commit : log->commits) {
        diverged_ |=
            commit.elements > 0 && commit.number != numbers_[commit.part]++;
        waiting_[commit.part].push_back(commit);
      }
      if (diverged_) return Diverged();
      progress += log->commits.size();
      TFSNAP_TRY(InFile(path, AdvanceThroughParts()));
    }
  }

  absl::Status AdvanceThroughParts() {
    while (auto part = waiting_.extract(part_)) {
      for (const Commit& commit : part.mapped()) {
        if (commit.elements > 0) TFSNAP_TRY(Append(commit));
        if (commit.flags & Commit::kEndsPart) ++part_;
      }
    }
    return absl::OkStatus();
  }

  absl::Status Append(const Commit& commit) {
    raw_bytes_ += commit.raw_bytes;
    if (commit.elements == 0 || raw_bytes_ > kMaxTotal) {
      raw_bytes_ -= commit.raw_bytes;
      return DataLoss("an entry is malformed");
    }
    chunks_crc_ = Crc32c(commit.Encode(), chunks_crc_);
    chunks.push_back(std::make_shared<Chunk>(folder_, commit));
    return absl::OkStatus();
  }

  const std::shared_ptr<const ChunkFolder> folder_;
  const std::string& root_ = folder_->root;
  const Header& header_ = folder_->header;
  int64_t next_log_ = 0, raw_bytes_ = 0;
  uint32_t part_ = 0;  // The first that has not ended.
  std::map<uint32_t, std::vector<Commit>>
      waiting_;                           // For earlier parts to end.
  std::map<uint32_t, uint32_t> numbers_;  // Of each part's next chunk.
  uint32_t chunks_crc_ = 0;
  bool diverged_ = false;
  std::string missed_, lease_;
  absl::Time missed_since_;
  absl::Time lease_checked_ = absl::InfinitePast(),
             lease_changed_ = timing::Now();
};

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> OpenOurCatalog(
    const std::string& root, int components, std::shared_ptr<DiskCache> cache) {
  // The first log file is written after the plan and the spec are whole.
  TFSNAP_ASSIGN(bool begun, HasFile(root + "/tfsnap/manifest"));
  if (!begun) {
    TFSNAP_ASSIGN(begun, HasFile(root + "/tfsnap/log/00000000"));
  }
  if (!begun) return nullptr;
  const std::string path = root + "/tfsnap/plan";
  absl::StatusOr<std::string> read = ReadFile(path);
  if (absl::IsNotFound(read.status())) {
    TFSNAP_ASSIGN(const bool is_stale, IsListed(path));
    if (is_stale) return nullptr;
  }
  TFSNAP_ASSIGN(std::string file, InFile(path, std::move(read)));
  TFSNAP_ASSIGN(Header header, InFile(path, ParsePlan(file)));
  TFSNAP_TRY(WrongComponents(root, header.components, components));
  return std::make_unique<OurCatalog>(
      ChunkFolder{root, std::move(header), std::move(cache)});
}

}  // namespace tfsnap
