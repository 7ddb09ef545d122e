#include "core/view/subsequence.h"

#include <algorithm>

namespace tfsnap {

Extent Subsequence::extent() const {
  const Extent below = child().extent();
  int64_t count = kEndless;
  if (below.count < kEndless) {
    count =
        (std::max<int64_t>(below.count - start_, 0) + stride_ - 1) / stride_;
  }
  return count >= limit_ ? Extent{limit_, true} : Extent{count, below.complete};
}

absl::Status Subsequence::Map(int64_t epoch, int64_t begin, int64_t count,
                              ItemRanges* out) {
  if (start_ + Times(begin + count - 1, stride_) >= kEndless) {
    return TooFar();
  }
  if (stride_ == 1) return child().Map(epoch, start_ + begin, count, out);
  for (int64_t i = begin; i < begin + count; ++i) {
    TFSNAP_TRY(child().Map(epoch, start_ + i * stride_, 1, out));
    ItemRange& range = out->back();
    range.stride = Times(range.stride, stride_);
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Subsequence::ItemBytes() {
  TFSNAP_ASSIGN(int64_t bytes, child().ItemBytes());
  return BytesWithGaps(bytes, stride_);
}

}  // namespace tfsnap
