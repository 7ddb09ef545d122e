#include "core/view/window.h"

namespace tfsnap {

Extent Window::extent() const {
  const Extent below = child().extent();
  if (below.count >= kEndless) return below;
  return {below.count < span_ ? 0 : (below.count - span_) / shift_ + 1,
          below.complete};
}

absl::Status Window::Map(int64_t epoch, int64_t begin, int64_t count,
                         ItemRanges* out) {
  if (ItemsBelow(0, begin + count) >= kEndless) return TooFar();
  out->push_back({this, begin, count, epoch});
  return absl::OkStatus();
}

// Windows that overlap share their reads.
absl::StatusOr<int64_t> Window::ItemBytes() {
  TFSNAP_ASSIGN(const int64_t bytes, child().ItemBytes());
  return Times(bytes, std::min(shift_, span_));
}

absl::Status Window::Expand(const ItemRange& range, ItemRanges* out) {
  const bool has_runs = range.access == ItemRange::kWindowed && Contiguous();
  const int64_t together = stride_ == 1 ? size_ : 1;
  for (int64_t n = range.first; n < range.first + range.count; ++n) {
    for (int64_t done = 0; done < size_; done += together) {
      size_t added = out->size();
      int64_t row = n * shift_ + done * stride_;
      TFSNAP_TRY(child().Map(range.epoch, row, together, out));
      for (; added < out->size(); row += (*out)[added++].count) {
        ItemRange& rows = (*out)[added];
        rows.uses = (size_ + shift_ - 1) / shift_;
        if (has_runs) {
          rows.access = ItemRange::kWindowed;
          rows.run_begin = rows.first - (row - range.run_begin * shift_);
          rows.run_end = rows.first + (ItemsBelow(0, range.run_end) - row);
        } else if (range.access != ItemRange::kInOrder) {
          rows.JumpAmong(range.access == ItemRange::kPoint
                             ? ItemRange::kPoint
                             : ItemRange::kScattered);
        }
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
