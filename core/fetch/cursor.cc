#include "core/fetch/cursor.h"

#include <algorithm>

#include "core/base/store_limits.h"
#include "core/order/random.h"
#include "core/order/shuffle_order.h"

namespace tfsnap {
namespace {

// Large, to outweigh the request's latency. But enough must fit into what is
// read ahead to fill a network, and one for each source of a mixture.
int64_t RemoteRead(const View& view) {
  constexpr int64_t kAtOnce = 32, kLeast = 1 << 20;
  const int64_t reads = std::max<int64_t>(kAtOnce, view.lists.size());
  return std::max(BytesAheadOfStore() / reads, kLeast);
}

int64_t CacheBytes(const View& view) {
  int64_t bytes = view.shuffles * (kWindowBytes * 3 / 2);
  for (const SnapshotList* list : view.lists) {
    bytes += list->remote() ? 4 * RemoteRead(view) : 2 << 20;
  }
  return bytes;
}

}  // namespace

Cursor::Cursor(View* view, RowSize row)
    : view_(*view),
      limit_(view, row),
      reads_(CacheBytes(*view), RemoteRead(*view)) {}

void Cursor::Seek(int64_t epoch, int64_t position) {
  SeekItems(epoch, 0, kEndless);
  Rewind(position);
}

void Cursor::SeekItems(int64_t epoch, int64_t begin, int64_t end) {
  epoch_ = epoch;
  item_ = begin;
  end_ = end;
  pending_examples_.reset();
  shift_ = 0;
}

bool Cursor::Resolve() {
  if (!pending_examples_) return true;
  int64_t offset = *pending_examples_;
  Batch* batch = view_.plain_batch;
  item_ = offset / view_.item_examples;
  if (batch) {
    const Extent below = batch->child_extent();
    if (!below.complete && offset > below.count) return false;
    shifted_repetition_ = 0;
    if (below.complete && below.count > 0 && view_.repeats_batches) {
      shifted_repetition_ = offset / below.count;
      offset %= below.count;
    }
    shift_ = offset % batch->size();
    batch->Reserve(shift_);
    item_ = offset / batch->size();
    if (below.complete) {
      const int64_t batches = batch->extent().count;
      item_ = Times(shifted_repetition_, batches) + std::min(item_, batches);
    }
  }
  pending_examples_.reset();
  return true;
}

int64_t Cursor::ShiftAt(int64_t item) const {
  if (shift_ == 0) return 0;
  const Extent batches = view_.plain_batch->extent();
  const bool shifted =
      !batches.complete || !view_.repeats_batches ||
      item / std::max<int64_t>(batches.count, 1) == shifted_repetition_;
  return shifted ? shift_ : 0;
}

int64_t Cursor::ExamplesBefore(int64_t item) const {
  const Batch* batch = view_.plain_batch;
  if (!batch) return Times(item, view_.item_examples);
  const Extent below = batch->child_extent();
  const int64_t shift = ShiftAt(item), batches = batch->extent().count;
  int64_t before = 0;
  if (below.complete && view_.repeats_batches && batches > 0) {
    before = Times(item / batches, below.count);
    item %= batches;
  }
  const int64_t within = Times(item, batch->size()) + shift;
  return before + (below.complete ? std::min(within, below.count) : within);
}

int64_t Cursor::position() const {
  return pending_examples_ ? *pending_examples_ : ExamplesBefore(item_);
}

bool Cursor::Ready() {
  if (!Resolve()) return view_.root->extent().complete;
  const Extent extent = view_.root->extent();
  return item_ < extent.count || extent.complete || item_ >= end_;
}

bool Cursor::AtEnd() {
  const bool resolved = Resolve();
  const Extent extent = view_.root->extent();
  return item_ >= end_ ||
         (extent.complete && (!resolved || item_ >= extent.count));
}

int64_t Cursor::Skip(int64_t count) {
  // After a seek into a batch, the last one may have no rows.
  if (!Ready() || AtEnd() || shift_ > 0) return 0;
  count = std::min(count, std::min(end_, view_.root->extent().count) - item_);
  item_ += count;
  return count;
}

absl::Status Cursor::CheckSize(const ItemRanges& batches, int64_t shift) const {
  int64_t rows = 0;
  for (const ItemRange& range : batches) {
    // The batches of one element are of one size, or Expand refuses them.
    const int64_t each =
        static_cast<Batch*>(range.leaf)->Rows(range.first, shift);
    rows = std::min(rows + Times(range.count, each), kEndless);
  }
  return limit_.Check(rows);
}

absl::StatusOr<ItemRanges> Cursor::Expand(ItemRanges items, int64_t shift,
                                          Dims* dims) {
  for (int level = 0; level < view_.batch_levels; ++level) {
    TFSNAP_TRY(CheckSize(items, shift));
    ItemRanges below;
    int64_t rows = -1;
    for (const ItemRange& range : items) {
      for (int64_t n = range.first; n < range.first + range.count; ++n) {
        const size_t start = below.size();
        TFSNAP_ASSIGN(int64_t size,
                      static_cast<Batch*>(range.leaf)
                          ->Expand(range.epoch, n, shift, &below));
        if (rows >= 0 && size != rows) {
          return InvalidArgument(
              "Cannot batch tensors with different shapes: batches of ", rows,
              " and ", size, " elements. Use drop_remainder=True.");
        }
        rows = size;
        for (size_t i = start; range.copy && i < below.size(); ++i)
          below[i].copy = Hash(below[i].copy, range.copy);
        // Batches that are read out of order jump among the windows below.
        for (size_t i = start;
             range.access != ItemRange::kInOrder && i < below.size(); ++i) {
          if (range.access == ItemRange::kPoint ||
              below[i].access == ItemRange::kWindowed) {
            below[i].access = ItemRange::kPoint;
          }
        }
      }
    }
    dims->push_back(rows);
    items = std::move(below);
  }
  return items;
}

absl::Status Cursor::PlanReads(absl::Span<const ItemRange> ranges,
                               std::vector<RowsInRead>* by_read,
                               int64_t* bytes) {
  if (by_read->empty()) by_read->reserve(ranges.size());
  for (ItemRange range : ranges) {
    if (in_a_hurry_ && range.access != ItemRange::kInOrder)
      range.access = ItemRange::kPoint;
    TFSNAP_TRY(reads_.Plan(range, by_read, bytes));
  }
  return absl::OkStatus();
}

void Cursor::Hurry(bool hurries) {
  in_a_hurry_ = hurries;
  reads_.set_points_are_alone(hurries);
}

absl::Status Cursor::Next(PlannedElement* planned) {
  ItemRanges ranges;
  const int64_t item = item_++;
  TFSNAP_TRY(view_.root->Map(epoch_, item, 1, &ranges));
  TFSNAP_ASSIGN(planned->ranges,
                Expand(std::move(ranges), ShiftAt(item), &planned->batch));
  return absl::OkStatus();
}

absl::StatusOr<PlannedElement> Cursor::Gather(const std::vector<int64_t>& items,
                                              const Dims& outer) {
  TFSNAP_TRY(limit_.Check(items.size()));
  // Indices in a row, or in the order of the files, do share their blocks.
  reads_.set_points_are_alone(items.size() == 1 || !absl::c_is_sorted(items));
  ItemRanges ranges;
  ranges.reserve(items.size());
  for (const int64_t item : items) {
    TFSNAP_TRY(view_.root->Map(0, item, 1, &ranges));
    ranges.back().access = ItemRange::kPoint;
  }
  PlannedElement planned{outer};
  TFSNAP_ASSIGN(ranges, Expand(std::move(ranges), 0, &planned.batch));
  int64_t bytes = 0;
  TFSNAP_TRY(PlanReads(ranges, &planned.by_read, &bytes));
  return planned;
}

}  // namespace tfsnap
