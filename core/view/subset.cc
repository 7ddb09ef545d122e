#include "core/view/subset.h"

#include <algorithm>

#include "core/order/random.h"
#include "core/order/shuffle_order.h"

namespace tfsnap {

absl::Status Subset::Map(int64_t epoch, int64_t begin, int64_t count,
                         ItemRanges* out) {
  const std::optional<double> apart = spacing();
  const int64_t available = child().extent().count;
  if (!apart && !jumping_) {
    TFSNAP_ASSIGN(const int64_t bytes, child().ItemBytes());
    jumping_ = Times(bytes, available) <= kWindowBytes ? ItemRange::kScattered
                                                       : ItemRange::kPoint;
  }
  size_t changed = out->size();
  int64_t first = ItemAt(begin), run = 1;
  for (int64_t n = begin + 1; n <= begin + count; ++n) {
    const int64_t next = n < begin + count ? ItemAt(n) : -1;
    if (next == first + run) {
      ++run;
      continue;
    }
    if (first < 0 || first > available - run) return TooFar();
    TFSNAP_TRY(child().Map(epoch, std::exchange(first, next),
                           std::exchange(run, 1), out));
  }
  for (int64_t n = begin; changed < out->size(); ++changed) {
    ItemRange& range = (*out)[changed];
    // Each item's distance from its place here, which a range has in common.
    if (!apart) range.copy = Hash(range.copy, n - range.first);
    n += range.count;
    if (apart) range.stride = Times(range.stride, std::max<int64_t>(*apart, 1));
    if (!apart) range.JumpAmong(*jumping_);
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Subset::ItemBytes() {
  TFSNAP_ASSIGN(const int64_t bytes, child().ItemBytes());
  return BytesWithGaps(bytes, spacing().value_or(1));
}

bool Subset::Ascending() {
  const auto bytes = child().ItemBytes();
  return spacing() && child().Ascending() && bytes.ok() &&
         *bytes * *spacing() < kPointBytes;
}

Extent SplitSide::extent() const {
  const Extent below = child().extent();
  return {order_.CountBefore(below.count), below.complete};
}

bool Selection::Fits(Extent below) const {
  return largest_ < below.count &&
         (length_ < 0 || (below.complete && length_ == below.count));
}

absl::Status Selection::Refresh() {
  TFSNAP_TRY(Node::Refresh());
  const Extent below = child().extent();
  if (!below.complete || Fits(below)) return absl::OkStatus();
  return InvalidArgument(
      "`select` has ", length_ < 0 ? "the index " : "a mask of length ",
      length_ < 0 ? largest_ : length_, ", and the dataset has ", below.count,
      " elements. Choose them from this very dataset.");
}

Extent Selection::extent() const {
  const Extent below = child().extent();
  if (Fits(below)) return {static_cast<int64_t>(items_.size()), true};
  if (!ascends_ || below.complete) return {};
  return {std::lower_bound(items_.begin(), items_.end(), below.count) -
              items_.begin(),
          false};
}

std::optional<double> Selection::spacing() const {
  if (!ascends_) return std::nullopt;
  return items_.empty()
             ? 1
             : std::max(double(largest_ + 1 - items_[0]) / items_.size(), 1.0);
}

}  // namespace tfsnap
