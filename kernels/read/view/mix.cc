#include "kernels/read/view/mix.h"

#include <algorithm>

namespace tfsnap {

Extent Mix::extent() const {
  Extent result{kEndless, true};
  for (size_t child = 0; child < children_.size(); ++child) {
    const Extent below = children_[child]->extent();
    if (below.count >= kEndless) continue;
    const int64_t left = std::max<int64_t>(below.count - starts_[child], 0);
    const int64_t end =
        origin_ + std::min(schedule_.PositionOf(child, left), kEndless);
    if (end < result.count) result = {end, below.complete};
  }
  return result;
}

absl::Status Mix::Map(int64_t epoch, int64_t begin, int64_t count,
                      ItemRanges* out) {
  for (int64_t i = begin - origin_; count > 0; ++i, --count) {
    const int child = schedule_.SourceAt(i);
    TFSNAP_TRY(children_[child]->Map(
        epoch, starts_[child] + schedule_.Taken(child, i), 1, out));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Mix::ItemBytes() {
  int64_t bytes = 0, period = 0;
  for (size_t child = 0; child < children_.size(); ++child) {
    TFSNAP_ASSIGN(int64_t each, children_[child]->ItemBytes());
    bytes = std::min(bytes + Times(each, quotas_[child]), kEndless);
    period += quotas_[child];
  }
  return bytes / period;
}

std::vector<int64_t> Mix::Taken(int64_t position) const {
  std::vector<int64_t> taken = starts_;
  for (size_t child = 0; child < taken.size(); ++child) {
    taken[child] += schedule_.Taken(child, position - origin_);
  }
  return taken;
}

}  // namespace tfsnap
