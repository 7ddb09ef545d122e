// The leaf of a view: what one call of `load` reads.
#ifndef TFSNAP_CORE_VIEW_SNAPSHOT_LIST_H_
#define TFSNAP_CORE_VIEW_SNAPSHOT_LIST_H_

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/format/block_index.h"
#include "core/format/view_changes.h"
#include "core/sources/snapshot.h"
#include "core/view/kept_tokens.h"
#include "core/view/node.h"

namespace tfsnap {

// Snapshots end to end. The data is addressed in units: elements, or tokens
// once it is packed.
class SnapshotList : public Node {
 public:
  // The places, within a stored element, of the tensors to read.
  using Columns = std::vector<int>;

  // `columns` has one entry for all the snapshots, or one for each.
  SnapshotList(std::vector<std::shared_ptr<Snapshot>> snapshots,
               std::vector<Columns> columns);

  // Makes the items rows of `length` tokens from the only column.
  void Pack(int64_t length) { row_length_ = length; }
  // The same, from only some of the elements.
  void Pack(int64_t length, std::unique_ptr<KeptTokens> kept) {
    row_length_ = length;
    kept_ = std::move(kept);
  }
  // Makes the items the chunks themselves, which have no data but an index.
  void ListChunks() { lists_chunks_ = true; }
  // Makes the items the elements of one chunk.
  void KeepChunk(int64_t chunk) { only_chunk_ = chunk; }
  // Makes it wait for the end of a save that has no order until then.
  void NeedFinalOrder();

  absl::Status Refresh() override;
  Extent extent() const override;
  absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                   ItemRanges* out) override;
  absl::StatusOr<int64_t> ItemBytes() override;
  bool Contiguous() const override { return true; }

  int width() const { return columns_[0].size(); }
  const std::vector<Columns>& columns() const { return columns_; }
  const Columns& ColumnsIn(const Chunk& chunk) const {
    if (columns_.size() == 1) return columns_[0];
    std::lock_guard lock(owners_mu_);
    return columns_[owners_.at(&chunk)];
  }
  bool takes_all_columns() const {
    return !chunks_.empty() && columns_.size() == 1 &&
           width() >= chunks_[0]->components();
  }
  int64_t row_length() const { return row_length_; }  // Zero unless packed.
  const KeptTokens* kept() const { return kept_.get(); }
  // Under a zip, how many of the view's columns come before this list's.
  int first_column() const { return first_column_; }
  void ShiftColumns(int count) { first_column_ += count; }
  bool remote() const { return remote_; }
  // Whether a snapshot is remote, and has no cache that may spare the reads.
  bool needs_network() const { return needs_network_; }
  bool provisional() const;
  int64_t progress() const;
  const std::vector<std::shared_ptr<Snapshot>>& snapshots() const {
    return snapshots_;
  }
  // The snapshot that is holding up the extent, or null.
  Snapshot* awaited() const {
    return current_ < snapshots_.size() ? snapshots_[current_].get() : nullptr;
  }

  // The finished snapshots at its start. Sizes may cost a scan, so they are 0
  // unless they are asked for.
  absl::StatusOr<ListMembers> Members(bool with_bytes) const;
  // Which of the snapshots has a unit.
  size_t SnapshotAt(int64_t unit) const {
    return FindBlock(snapshot_starts_, unit);
  }

  // Where each chunk starts, in units.
  const Offsets& starts() const { return starts_; }
  const std::vector<Chunk*>& chunks() const { return chunks_; }

 private:
  absl::Status RefreshChunks();
  absl::Status TakeNewChunks();

  const std::vector<std::shared_ptr<Snapshot>> snapshots_;
  const std::vector<Columns> columns_;
  // Each chunk's snapshot, if those differ in their columns. Other threads read
  // it.
  absl::flat_hash_map<const Chunk*, size_t> owners_;
  mutable std::mutex owners_mu_;
  int64_t row_length_ = 0, only_chunk_ = -1, item_bytes_ = 0;
  int first_column_ = 0;
  std::unique_ptr<KeptTokens> kept_;
  bool lists_chunks_ = false, remote_ = false, needs_network_ = false,
       opened_ = false;

  std::vector<Snapshot::Listing> listings_;
  size_t current_ = 0;  // The first snapshot with chunks still to take.
  size_t taken_ = 0;    // From that one.
  std::vector<Chunk*> chunks_;
  Offsets starts_ = {0}, snapshot_starts_ = {0};
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_SNAPSHOT_LIST_H_
