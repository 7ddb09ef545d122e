#include "kernels/read/fetch/cursor.h"

#include <algorithm>
#include <numeric>

#include "kernels/format/random.h"
#include "kernels/format/shuffle_order.h"

namespace tfsnap {
namespace {

int64_t CacheBytes(const View& view) {
  int64_t bytes = view.shuffles * (kWindowBytes * 3 / 2);
  for (const SnapshotList* list : view.lists) {
    bytes += list->remote() ? 16 << 20 : 2 << 20;
  }
  return bytes;
}

}  // namespace

Cursor::Cursor(View* view, RowSize row)
    : view_(*view), limit_(view, row), reads_(CacheBytes(*view)) {}

void Cursor::Seek(int64_t epoch, Position position) {
  SeekItems(epoch, 0, kEndless);
  Rewind(position);
}

void Cursor::Rewind(Position position) {
  pending_examples_ = position.examples;
  first_share_ = position.share;
  first_row_ = position.row;
}

void Cursor::SeekItems(int64_t epoch, int64_t begin, int64_t end) {
  epoch_ = epoch;
  item_ = begin;
  end_ = end;
  pending_examples_.reset();
  first_share_ = first_row_ = shift_ = 0;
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

Position Cursor::position() const {
  return {pending_examples_ ? *pending_examples_ : ExamplesBefore(item_),
          first_share_, first_row_};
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

int64_t Cursor::Left() {
  if (AtEnd()) return 0;
  int64_t items = view_.root->extent().count - item_;
  // After a restore within a batch, all the batches of that repetition start
  // later by the shift. That can leave no rows for the last one.
  if (ShiftAt(item_) > 0) {
    const Batch& batch = *view_.plain_batch;
    items -= batch.Rows(batch.extent().count - 1, shift_) == 0;
  }
  return items * view_.shares - first_share_;
}

bool Cursor::CanSkip() const {
  return view_.shares == 1 && !view_.by_rows && shift_ == 0;
}

int64_t Cursor::Skip(int64_t count) {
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
                               PlannedElement* planned, int64_t* bytes) {
  planned->by_read.reserve(ranges.size());
  for (const ItemRange& range : ranges)
    TFSNAP_TRY(PlanRead(range, planned, bytes));
  return absl::OkStatus();
}

absl::Status Cursor::PlanRead(ItemRange range, PlannedElement* planned,
                              int64_t* bytes) {
  if (in_a_hurry_ && range.access != ItemRange::kInOrder)
    range.access = ItemRange::kPoint;
  return reads_.Plan(range, &planned->by_read, bytes);
}

void Cursor::Hurry(bool hurries) {
  in_a_hurry_ = hurries;
  reads_.set_points_are_alone(hurries);
}

absl::Status Cursor::Next(std::vector<PlannedElement>* out, int64_t* bytes) {
  PlannedElement planned;
  ItemRanges ranges;
  const int64_t item = item_++;
  TFSNAP_TRY(view_.root->Map(epoch_, item, 1, &ranges));
  planned.key = {epoch_, item};
  if (view_.batch_levels > 0) {
    const ItemRange& batch = ranges[0];
    const int64_t size = static_cast<Batch*>(batch.leaf)->size();
    planned.key = {static_cast<int64_t>(Hash(epoch_, batch.epoch)),
                   Times(batch.first, size) + ShiftAt(item)};
  }
  TFSNAP_ASSIGN(ranges,
                Expand(std::move(ranges), ShiftAt(item), &planned.batch));
  if (ranges.empty()) return absl::OkStatus();
  if (view_.total_shares > 0 || view_.by_rows) {
    return PlanShares(std::move(ranges), planned.batch[0], planned.key, out,
                      bytes);
  }
  TFSNAP_TRY(PlanReads(ranges, &planned, bytes));
  planned.after = {ExamplesBefore(item_)};
  out->push_back(std::move(planned));
  return absl::OkStatus();
}

// The batch's rows are sorted by lane, and then divided into even shares.
// A host thus gets the same lanes in every batch. The rows of a lane lie
// together in the files, so the host reads little that belongs to others.
absl::Status Cursor::PlanShares(ItemRanges ranges, int64_t rows,
                                const ElementKey& key,
                                std::vector<PlannedElement>* out,
                                int64_t* bytes) {
  const int64_t total = std::max<int64_t>(view_.total_shares, 1);
  ItemRanges singles;
  singles.reserve(rows);
  for (ItemRange range : ranges) {
    const int64_t end = range.first + std::exchange(range.count, 1);
    for (; range.first < end; ++range.first) singles.push_back(range);
  }
  std::vector<int32_t> places(rows);
  std::iota(places.begin(), places.end(), 0);
  if (total > 1) {
    std::stable_sort(places.begin(), places.end(), [&](int32_t a, int32_t b) {
      return LaneRank(singles[a].lane) < LaneRank(singles[b].lane);
    });
  }
  const auto start = [&](int64_t share) {
    return share * (rows / total) + std::min(share, rows % total);
  };
  const int64_t before = ExamplesBefore(item_ - 1);
  int64_t row = std::exchange(first_row_, 0);
  for (int64_t share = std::exchange(first_share_, 0); share < view_.shares;
       ++share, row = 0) {
    const int64_t first = start(view_.first_share + share);
    const int64_t size = start(view_.first_share + share + 1) - first;
    const Position after = share + 1 < view_.shares
                               ? Position{before, share + 1}
                               : Position{ExamplesBefore(item_)};
    if (!view_.by_rows) {
      PlannedElement planned{{size}, {}, 0, after, {key.pass, key.first, rows}};
      planned.key.places.assign(places.begin() + first,
                                places.begin() + first + size);
      planned.by_read.reserve(size);
      for (const int32_t place : planned.key.places)
        TFSNAP_TRY(PlanRead(singles[place], &planned, bytes));
      out->push_back(std::move(planned));
      continue;
    }
    // The step that joins the rows again learns a share's size from its rows.
    // So an empty share sends a row of another's, which says that the size is
    // 0.
    for (; row < std::max<int64_t>(size, 1); ++row) {
      PlannedElement planned{
          {},
          {},
          size << 32 | row,
          row + 1 < size ? Position{before, share, row + 1} : after};
      TFSNAP_TRY(PlanReads({&singles[places[size ? first + row : 0]], 1},
                           &planned, bytes));
      out->push_back(std::move(planned));
    }
  }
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
  TFSNAP_TRY(PlanReads(ranges, &planned, &bytes));
  return planned;
}

}  // namespace tfsnap
