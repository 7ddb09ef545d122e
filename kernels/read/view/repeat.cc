#include "kernels/read/view/repeat.h"

#include <algorithm>

namespace tfsnap {

Extent Repeat::extent() const {
  if (times_ == 0) return {0, true};
  const Extent below = child().extent();
  return below.complete ? Extent{Times(below.count, times_), true} : below;
}

absl::Status Repeat::Map(int64_t epoch, int64_t begin, int64_t count,
                         ItemRanges* out) {
  // An unfinished child is still in its first repetition.
  const int64_t size = child().extent().count;
  const int64_t first = times_ == kEndless ? epoch : Times(epoch, times_);
  while (count > 0) {
    const int64_t offset = begin % size, step = std::min(count, size - offset);
    TFSNAP_TRY(child().Map(first + begin / size, offset, step, out));
    begin += step;
    count -= step;
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
