#include "core/sources/snapshot.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/files.h"
#include "core/base/interrupts.h"
#include "core/format/stock_files.h"
#include "core/sources/replaced.h"

namespace tfsnap {
namespace {

constexpr absl::string_view kRecordsMark("tfrecord\0", 9);

class GoneCatalog : public Catalog {
  absl::Status Refresh() override { return absl::OkStatus(); }
  absl::Status CheckUnchanged(const std::string&) const override {
    return absl::OkStatus();
  }
};

}  // namespace

Snapshot::Snapshot(const std::string& identity, int64_t elements,
                   int64_t raw_bytes)
    : Snapshot("", 0, false, "", "", nullptr) {
  catalog_ = std::make_unique<GoneCatalog>();
  catalog_->identity = identity_ = identity;
  catalog_->chunks = {Chunk::Gone(elements, raw_bytes)};
  catalog_->complete = true;
}

bool Snapshot::needs_indexing() {
  return absl::StartsWith(spec_, kRecordsMark) && identity().empty();
}

absl::Status WrongComponents(const std::string& root, int stored,
                             int expected) {
  if (stored == expected) return absl::OkStatus();
  return InvalidArgument("The elements at ", root, " have ", stored,
                         " tensors, and the element_spec has ", expected,
                         ". Leave element_spec out to use the stored one.");
}

absl::StatusOr<std::unique_ptr<Catalog>> Snapshot::Open() const {
  if (absl::StartsWith(spec_, kRecordsMark)) {
    const std::vector<std::string> words = absl::StrSplit(spec_, '\0');
    TFSNAP_TRY(WrongComponents(root_, 1, components_));
    return OpenRecordCatalog({words.begin() + 2, words.end()}, words[1],
                             cache_);
  }
  auto ours = OpenOurCatalog(root_, components_, cache_);
  if (!loaded_.empty() &&
      !(ours.ok() && *ours && (*ours)->identity == loaded_)) {
    TFSNAP_TRY(CheckNotReplaced(root_, loaded_));
  }
  TFSNAP_ASSIGN(auto catalog, std::move(ours));
  if (!catalog) {
    TFSNAP_ASSIGN(catalog, OpenStockCatalog(root_, components_));
  }
  if (!catalog || spec_.empty()) return catalog;
  const auto stored = ReadFile(root_ + "/dataset_spec.pb");
  const auto found = stored.ok() ? OutlineOfSpec(*stored) : std::nullopt;
  const auto expected = OutlineOfSpec(spec_);
  if (found && expected && found != expected) {
    return InvalidArgument(
        "The elements at ", root_, " are ", *found, ", and the dataset's are ",
        *expected, ". Load that snapshot by itself, with no element_spec.");
  }
  return catalog;
}

absl::Status Snapshot::Refresh(Listing* listing) {
  TFSNAP_ASSIGN(const auto lock, LockInSteps(mu_));
  if (!catalog_) {
    TFSNAP_ASSIGN(catalog_, Open());
  } else if (listing->chunks.empty() && IsLocal(root_)) {
    // A new reader could get old rows from files that are still open. A store
    // has none of those, and is spared the request.
    TFSNAP_TRY(catalog_->CheckUnchanged(root_));
  }
  if (!catalog_) {
    if (wait_) return absl::OkStatus();
    return absl::NotFoundError(absl::StrCat(
        "There is no snapshot at ", root_,
        ". Check the path, or pass wait=True to wait for a save to begin."));
  }
  const absl::Status refreshed =
      catalog_->complete ? absl::OkStatus() : catalog_->Refresh();
  if (std::lock_guard inner(identity_mu_); identity_.empty())
    identity_ = catalog_->identity;
  TFSNAP_TRY(refreshed);
  listing->provisional |= !listing->needs_final_order && !catalog_->complete &&
                          !catalog_->arrivals.empty();
  const Chunks& all =
      listing->provisional ? catalog_->arrivals : catalog_->chunks;
  const size_t known = listing->chunks.size();
  listing->chunks.insert(listing->chunks.end(), all.begin() + known, all.end());
  listing->complete = catalog_->complete;
  listing->progress = catalog_->progress;
  if (listing->complete || known < all.size()) return absl::OkStatus();
  return SaveError();
}

absl::Status Snapshot::SaveError() const {
  const auto text = ReadFile(root_ + "/ERROR");
  if (absl::IsNotFound(text.status())) return absl::OkStatus();
  TFSNAP_TRY(text.status());
  const absl::Status error = ParseSaveError(*text);
  // Python would take OutOfRange for the end of the data.
  const auto code = absl::IsOutOfRange(error)
                        ? absl::StatusCode::kInvalidArgument
                        : error.code();
  return absl::Status(code, absl::StrCat("The save to ", root_,
                                         " has failed: ", error.message()));
}

absl::StatusOr<std::string> Snapshot::WhatIsAwaited() {
  std::lock_guard lock(mu_);
  if (!catalog_) return absl::StrCat("for a save to begin at ", root_);
  TFSNAP_ASSIGN(std::string writer, catalog_->WriterStatus());
  return absl::StrCat("for the save to ", root_, writer);
}

std::string Snapshot::identity() {
  std::lock_guard lock(identity_mu_);
  return identity_;
}

}  // namespace tfsnap
