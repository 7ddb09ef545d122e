// A finished snapshot opens from its manifest; an unfinished one is followed
// through its log, by probing for the next file.
#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "kernels/common/files.h"
#include "kernels/common/timing.h"
#include "kernels/read/snapshot/catalog.h"

namespace tfsnap {
namespace {

class OurCatalog : public Catalog {
 public:
  OurCatalog(std::string root, Header header)
      : root_(std::move(root)), header_(std::move(header)) {
    identity = absl::BytesToHexString(header_.identity);
  }

  absl::Status Refresh() override {
    // DONE is written after the manifest, so it is looked at before it.
    TFSNAP_ASSIGN(bool done, Exists(root_ + "/DONE"));
    const std::string path = root_ + "/tfsnap/manifest";
    absl::StatusOr<Commits> manifest = Read(path, ParseManifest);
    if (!manifest.ok() && !done && MayBeUnfinished(manifest.status())) {
      return FollowLog();
    }
    TFSNAP_TRY(InFile(path, manifest.status()));
    for (size_t i = chunks.size(); i < manifest->commits.size(); ++i) {
      TFSNAP_TRY(InFile(path, Append(manifest->commits[i])));
    }
    complete = true;
    ++progress;
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> WriterStatus() override {
    const absl::Time now = absl::Now();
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
  // Where files do not appear atomically, the newest may be half there.
  static bool MayBeUnfinished(const absl::Status& status) {
    return absl::IsNotFound(status) || absl::IsDataLoss(status);
  }

  absl::StatusOr<Commits> Read(
      const std::string& path,
      absl::StatusOr<Commits> (*parse)(std::string_view)) const {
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
        TFSNAP_ASSIGN(bool has_successor, Exists(LogPath(next_log_ + 1)));
        if (!has_successor) return absl::OkStatus();
        log = Read(path, ParseLog);
      }
      TFSNAP_TRY(InFile(path, log.status()));
      for (const Commit& commit : log->commits) {
        waiting_[commit.part].push_back(commit);
      }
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
    chunks.push_back(std::make_shared<Chunk>(root_, header_, commit));
    return absl::OkStatus();
  }

  const std::string root_;
  const Header header_;
  int64_t next_log_ = 0, raw_bytes_ = 0;
  uint32_t part_ = 0;  // The first that has not ended.
  std::map<uint32_t, std::vector<Commit>>
      waiting_;  // For earlier parts to end.
  std::string lease_;
  absl::Time lease_checked_ = absl::InfinitePast(),
             lease_changed_ = absl::Now();
};

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> OpenOurCatalog(const std::string& root,
                                                        int components) {
  // The first log file is written after the plan and the spec are whole.
  TFSNAP_ASSIGN(bool begun, Exists(root + "/tfsnap/manifest"));
  if (!begun) {
    TFSNAP_ASSIGN(begun, Exists(root + "/tfsnap/log/00000000"));
  }
  if (!begun) return nullptr;
  const std::string path = root + "/tfsnap/plan";
  TFSNAP_ASSIGN(std::string file, InFile(path, ReadFile(path)));
  TFSNAP_ASSIGN(Header header, InFile(path, ParsePlan(file)));
  TFSNAP_TRY(WrongComponents(root, header.components, components));
  return std::make_unique<OurCatalog>(root, std::move(header));
}

}  // namespace tfsnap
