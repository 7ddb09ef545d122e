#include "kernels/read/view/shuffle.h"

#include "kernels/format/random.h"
#include "kernels/read/view/snapshot_list.h"

namespace tfsnap {

absl::Status Shuffle::Refresh() {
  TFSNAP_TRY(Node::Refresh());
  lists_complete_ = true;
  ForEach<SnapshotList>(
      [&](SnapshotList* list) { lists_complete_ &= !list->awaited(); });
  if (child().extent().count < kEndless) return absl::OkStatus();
  return InvalidArgument(
      "`global_shuffle` needs a finite dataset. Call it before `repeat`.");
}

Extent Shuffle::extent() const {
  const Extent below = child().extent();
  // Even a `take` waits for the end, since the order depends on all the bytes.
  return below.complete && lists_complete_ ? below : Extent{};
}

absl::Status Shuffle::Map(int64_t epoch, int64_t begin, int64_t count,
                          ItemRanges* out) {
  if (!order_) {
    uint64_t seed = seed_.value_or(0);
    ForEach<SnapshotList>([&](SnapshotList* list) {
      for (size_t i = 0; !seed_ && i < list->snapshots().size(); ++i) {
        for (char c : list->snapshots()[i]->identity()) {
          seed = Hash(seed, static_cast<uint8_t>(c));
        }
      }
    });
    TFSNAP_ASSIGN(int64_t bytes, child().ItemBytes());
    order_.emplace(child().extent().count, bytes, seed);
  }
  const bool exact_runs = order_->windowed() && child().Contiguous();
  for (int64_t i = begin; i < begin + count; ++i) {
    const ShuffleOrder::Pick pick = order_->At(reshuffle_ ? epoch : 0, i);
    TFSNAP_TRY(child().Map(epoch, pick.element, 1, out));
    ItemRange& range = out->back();
    range.lane = pick.lane;
    if (exact_runs) {
      range.access = ItemRange::kWindowed;
      range.run_begin = range.first - (pick.element - pick.run_begin);
      range.run_end = range.first + (pick.run_end - pick.element);
    } else {
      // A shuffle below has its windows, and this one jumps among them.
      range.access = range.access == ItemRange::kWindowed ||
                             range.access == ItemRange::kPoint
                         ? ItemRange::kPoint
                         : ItemRange::kScattered;
    }
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
