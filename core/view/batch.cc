#include "core/view/batch.h"

#include <algorithm>

namespace tfsnap {

Extent Batch::extent() const {
  const Extent below = child().extent();
  if (below.count >= kEndless) return below;
  if (!below.complete) {
    return {std::max<int64_t>(below.count - reserve_, 0) / size_, false};
  }
  return {(below.count + (drop_remainder_ ? 0 : size_ - 1)) / size_, true};
}

absl::Status Batch::Map(int64_t epoch, int64_t begin, int64_t count,
                        ItemRanges* out) {
  out->push_back({this, begin, count, epoch});
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Batch::ItemBytes() {
  TFSNAP_ASSIGN(int64_t bytes, child().ItemBytes());
  return Times(bytes, size_);
}

int64_t Batch::Rows(int64_t n, int64_t shift) const {
  const int64_t count =
      std::min(size_, child().extent().count - Times(n, size_) - shift);
  return count < (drop_remainder_ ? size_ : 0) ? 0 : count;
}

absl::StatusOr<int64_t> Batch::Expand(int64_t epoch, int64_t n, int64_t shift,
                                      ItemRanges* out) {
  if (child().extent().count >= kEndless &&
      Times(n + 1, size_) + shift >= kEndless) {
    return TooFar();
  }
  const int64_t count = Rows(n, shift);
  if (count > 0)
    TFSNAP_TRY(child().Map(epoch, Times(n, size_) + shift, count, out));
  return count;
}

}  // namespace tfsnap
