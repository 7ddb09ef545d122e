#include "core/view/mix.h"

#include <algorithm>

#include "core/order/random.h"
#include "core/view/mix_ends.h"

namespace tfsnap {

absl::Status Mix::Refresh() {
  TFSNAP_TRY(Node::Refresh());
  for (size_t child = 0; child < children_.size(); ++child) {
    const Extent below = children_[child]->extent();
    if (below.complete && below.count == 0 &&
        plan_.PositionOf(child, 0) < kEndless)
      return EmptySource(child);
  }
  if (const Extent whole = extent(); whole.complete) end_ = whole.count;
  return absl::OkStatus();
}

void Mix::LogEnd() const {
  std::vector<int64_t> unread = Taken(end_);
  for (size_t child = 0; child < unread.size(); ++child) {
    const Extent below = children_[child]->extent();
    const bool is_left_out =
        below.count >= kEndless || plan_.PositionOf(child, 0) >= kEndless;
    unread[child] = is_left_out      ? 0
                    : below.complete ? below.count - unread[child]
                                     : -1;
  }
  LogUnread(plan_.SourceAt(end_ - origin_), unread);
}

Extent Mix::extent() const {
  Extent result{kEndless, true};
  for (size_t child = 0; child < children_.size(); ++child) {
    const Extent below = children_[child]->extent();
    if (below.count >= kEndless) continue;
    const int64_t left = std::max<int64_t>(below.count - starts_[child], 0);
    const int64_t end =
        origin_ + std::min(plan_.PositionOf(child, left), kEndless);
    // An empty dataset is no end, but an error that Refresh gives.
    if (end < result.count) result = {end, below.complete && below.count > 0};
  }
  return result;
}

absl::Status Mix::Map(int64_t epoch, int64_t begin, int64_t count,
                      ItemRanges* out) {
  // At the first row, since later steps may leave the last one out.
  if (end_ >= 0 && !std::exchange(has_logged_, true) &&
      (end_ = extent().count) < kEndless)
    LogEnd();
  for (int64_t i = begin - origin_; count > 0; ++i, --count) {
    const int child = plan_.SourceAt(i);
    TFSNAP_TRY(children_[child]->Map(
        epoch, starts_[child] + plan_.Taken(child, i), 1, out));
    out->back().copy = Hash(out->back().copy, child);
    out->back().phase += plan_.PhaseOf(i);
  }
  return absl::OkStatus();
}

int64_t Mix::ItemsBelow(size_t child, int64_t items) const {
  items = std::max(std::min(items, extent().count), origin_);
  return items >= kEndless
             ? kEndless
             : starts_[child] + plan_.Taken(child, items - origin_);
}

absl::StatusOr<int64_t> Mix::ItemBytes() {
  int64_t bytes = 0, period = 0;
  for (size_t child = 0; child < children_.size(); ++child) {
    TFSNAP_ASSIGN(int64_t each, children_[child]->ItemBytes());
    const int64_t quota = phases_[0].quotas[child];
    bytes = std::min(bytes + Times(each, quota), kEndless);
    period += quota;
  }
  return bytes / period;
}

void Mix::Rebase(int64_t origin, std::vector<int64_t> starts) {
  starts_ = std::move(starts);
  if (std::exchange(origin_, origin) == origin) return;
  MixPhases rest = Join({}, origin, phases_);
  for (MixPhase& phase : rest) phase.start -= origin;
  plan_ = MixPlan(rest);
}

void Mix::SetHistory(MixHistory history) {
  history_ = std::move(history);
  plan_ = MixPlan(Join(history_.phases, history_.until, phases_));
}

void Mix::Settle(int64_t epoch, int64_t position) {
  if (history_.until == kUnsettled) SetHistory({history_.phases, position});
  const std::vector<int64_t> taken = Taken(position);
  for (size_t child = 0; child < taken.size(); ++child)
    children_[child]->Settle(epoch, taken[child]);
}

std::vector<int64_t> Mix::Taken(int64_t position) const {
  std::vector<int64_t> taken = starts_;
  for (size_t child = 0; child < taken.size(); ++child) {
    taken[child] += plan_.Taken(child, position - origin_);
  }
  return taken;
}

}  // namespace tfsnap
