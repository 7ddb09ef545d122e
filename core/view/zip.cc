#include "core/view/zip.h"

#include <algorithm>

namespace tfsnap {

Extent Zip::extent() const {
  Extent result{kEndless, true};
  for (const auto& side : children_) {
    const Extent below = side->extent();
    if (below.count < result.count) result = below;
    if (below.count == result.count) result.complete |= below.complete;
  }
  return result;
}

absl::Status Zip::Map(int64_t epoch, int64_t begin, int64_t count,
                      ItemRanges* out) {
  out->push_back({this, begin, count, epoch});
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Zip::ItemBytes() {
  int64_t bytes = 0;
  for (const auto& side : children_) {
    TFSNAP_ASSIGN(const int64_t each, side->ItemBytes());
    bytes = std::min(bytes + each, kEndless);
  }
  return bytes;
}

absl::Status Zip::Expand(const ItemRange& range, ItemRanges* out) {
  for (size_t side = 0; side < children_.size(); ++side) {
    Node& node = *children_[side];
    size_t changed = out->size();
    TFSNAP_TRY(node.Map(range.epoch, range.first, range.count, out));
    for (; changed < out->size(); ++changed) {
      ItemRange& own = (*out)[changed];
      own.stride = Times(own.stride, range.stride);
      if (range.access == ItemRange::kWindowed && node.Ascending()) {
        TFSNAP_TRY(
            runs_[side].Mark(node, range.run_begin, range.run_end, &own));
      } else if (range.access != ItemRange::kInOrder) {
        own.JumpAmong(range.access == ItemRange::kPoint
                          ? ItemRange::kPoint
                          : ItemRange::kScattered);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
