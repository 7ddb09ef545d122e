#include "core/view/snapshot_list.h"

#include <algorithm>

#include "core/base/files.h"
#include "core/base/threads.h"

namespace tfsnap {

SnapshotList::SnapshotList(std::vector<std::shared_ptr<Snapshot>> snapshots,
                           std::vector<Columns> columns)
    : snapshots_(std::move(snapshots)),
      columns_(std::move(columns)),
      listings_(snapshots_.size()) {
  for (const auto& snapshot : snapshots_) {
    remote_ |= !IsLocal(snapshot->root());
    needs_network_ |= !IsLocal(snapshot->root()) && !snapshot->is_cached();
  }
}

void SnapshotList::NeedFinalOrder() {
  for (auto& listing : listings_) listing.needs_final_order = true;
}

bool SnapshotList::provisional() const {
  return std::any_of(listings_.begin(), listings_.end(),
                     [](const auto& listing) { return listing.provisional; });
}

int64_t SnapshotList::progress() const {
  return awaited() ? current_ + (listings_[current_].progress << 20) : 0;
}

absl::Status SnapshotList::Refresh() {
  if (!kept_) return RefreshChunks();
  TFSNAP_TRY(kept_->elements().Refresh());
  TFSNAP_TRY(RefreshChunks());
  return kept_->Extend(starts_);
}

absl::Status SnapshotList::RefreshChunks() {
  // Opening is mostly waiting, so all the snapshots are opened at once. An
  // error can be ignored here, since it comes up again when that snapshot's
  // turn comes.
  if (!std::exchange(opened_, true) && snapshots_.size() > 1 &&
      snapshots_.back()->identity().empty()) {
    ParallelFor(snapshots_.size(), [&](size_t i) {
      Snapshot::Listing unused;
      return snapshots_[i]->Refresh(&unused);
    }).IgnoreError();
  }
  const size_t known = chunks_.size();
  for (; awaited(); ++current_, taken_ = 0) {
    absl::Status status = awaited()->Refresh(&listings_[current_]);
    if (status.ok()) status = TakeNewChunks();
    if (!status.ok()) return chunks_.size() > known ? absl::OkStatus() : status;
    if (!listings_[current_].complete) break;
    snapshot_starts_.push_back(starts_.back());
  }
  return absl::OkStatus();
}

absl::Status SnapshotList::TakeNewChunks() {
  const Chunks& listed = listings_[current_].chunks;
  std::vector<int64_t> tokens(row_length_ ? listed.size() - taken_ : 0);
  TFSNAP_TRY(ParallelFor(tokens.size(), [&](size_t i) {
    Chunk& chunk = *listed[taken_ + i];
    if (chunk.elements() == 0) return absl::OkStatus();
    TFSNAP_ASSIGN(auto index, chunk.Index());
    const auto tally = index->index.tokens.find(
        columns_[columns_.size() == 1 ? 0 : current_][0]);
    if (tally == index->index.tokens.end()) {
      return InvalidArgument(
          "`pack` needs a vector of integers in each element, and ",
          chunk.path(), " has something else.");
    }
    tokens[i] = tally->second.back();
    return absl::OkStatus();
  }));
  for (size_t i = 0; taken_ < listed.size(); ++taken_, ++i) {
    const int64_t units = row_length_ ? tokens[i] : listed[taken_]->elements();
    if (units > kMaxTotal - starts_.back()) {
      return InvalidArgument("The snapshots hold more than 2^60 elements.");
    }
    if (columns_.size() > 1) {
      std::lock_guard lock(owners_mu_);
      owners_[listed[taken_].get()] = current_;
    }
    chunks_.push_back(listed[taken_].get());
    starts_.push_back(starts_.back() + units);
  }
  return absl::OkStatus();
}

absl::StatusOr<ListMembers> SnapshotList::Members(bool with_bytes) const {
  ListMembers members;
  for (size_t i = 0; i < current_; ++i) {
    ListMember& member =
        members.emplace_back(ListMember{snapshots_[i]->identity()});
    for (const auto& chunk : listings_[i].chunks) {
      member.elements += chunk->elements();
      if (!with_bytes) continue;
      TFSNAP_ASSIGN(const Chunk::Sizes sizes, chunk->sizes());
      member.raw_bytes += sizes.raw_bytes;
    }
  }
  return members;
}

Extent SnapshotList::extent() const {
  const auto [units, complete] =
      kept_ ? kept_->extent() : Extent{starts_.back(), !awaited()};
  const int64_t chunks = chunks_.size();
  if (lists_chunks_) return {chunks, complete};
  if (only_chunk_ >= chunks) return {0, complete};
  if (only_chunk_ >= 0) {
    return {starts_[only_chunk_ + 1] - starts_[only_chunk_], true};
  }
  if (row_length_ == 0) return {units, complete};
  return {(units + (complete ? row_length_ - 1 : 0)) / row_length_, complete};
}

absl::Status SnapshotList::Map(int64_t epoch, int64_t begin, int64_t count,
                               ItemRanges* out) {
  if (only_chunk_ >= 0) begin += starts_[only_chunk_];
  out->push_back({this, begin, count, epoch});
  return absl::OkStatus();
}

absl::StatusOr<int64_t> SnapshotList::ItemBytes() {
  if (item_bytes_ > 0) return item_bytes_;
  if (!std::all_of(chunks_.begin(), chunks_.end(),
                   [](Chunk* chunk) { return chunk->has_sizes(); })) {
    TFSNAP_TRY(ParallelFor(chunks_.size(), [&](size_t i) {
      return chunks_[i]->sizes().status();
    }));
  }
  int64_t bytes = 0;
  for (Chunk* chunk : chunks_) {
    bytes = std::min(bytes + chunk->sizes()->raw_bytes, kMaxTotal);
  }
  const int64_t items = starts_.back() / std::max<int64_t>(row_length_, 1);
  int64_t average = std::max<int64_t>(bytes / std::max<int64_t>(items, 1), 1);
  if (kept_)
    average =
        BytesWithGaps(average, starts_.back() / (kept_->extent().count + 1.0));
  if (!awaited()) item_bytes_ = average;
  return average;
}

}  // namespace tfsnap
