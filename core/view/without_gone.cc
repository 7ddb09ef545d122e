#include "core/view/without_gone.h"

#include "core/base/size_of.h"

namespace tfsnap {

void WithoutGone::SetUnsettled(int64_t gone_from) {
  for (ListMember& member : then_.members) {
    if (member.gone_from == kUnsettled) member.gone_from = gone_from;
  }
}

absl::Status WithoutGone::Enter(int64_t epoch, int64_t stretch) {
  if (stretch == stretch_) return absl::OkStatus();
  int64_t position = stretch * kStretch;
  ItemRanges ranges;
  TFSNAP_TRY(child().Map(epoch, position,
                         std::min(kStretch, child().extent().count - position),
                         &ranges));
  stretch_ = stretch;
  kept_.clear();
  for (const ItemRange& range : ranges) {
    for (int64_t row = range.first; row < range.first + range.count;
         ++row, ++position) {
      if (position < then_.members[list_.SnapshotAt(row)].gone_from)
        kept_.push_back(position);
    }
  }
  return absl::OkStatus();
}

absl::Status WithoutGone::CountTo(int64_t epoch, int64_t position) {
  int64_t all_kept = child().extent().count;
  for (const ListMember& member : then_.members)
    all_kept = std::min(all_kept, member.gone_from);
  for (int64_t stretch = before_.size() - 1;
       before_.back() <= position &&
       stretch * kStretch < child().extent().count;
       ++stretch) {
    const bool is_whole = (stretch + 1) * kStretch <= all_kept;
    if (!is_whole) TFSNAP_TRY(Enter(epoch, stretch));
    before_.push_back(before_.back() + (is_whole ? kStretch : SizeOf(kept_)));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> WithoutGone::PositionBelow(int64_t epoch,
                                                   int64_t position) {
  TFSNAP_TRY(CountTo(epoch, position));
  if (position >= before_.back()) return child().extent().count;
  const size_t stretch = FindBlock(before_, position);
  TFSNAP_TRY(Enter(epoch, stretch));
  return kept_[position - before_[stretch]];
}

absl::Status WithoutGone::Map(int64_t epoch, int64_t begin, int64_t count,
                              ItemRanges* out) {
  TFSNAP_TRY(status_);
  for (int64_t position = begin; position < begin + count; ++position) {
    TFSNAP_ASSIGN(const int64_t below, PositionBelow(epoch, position));
    if (below == child().extent().count)
      return InvalidArgument(
          "The \"earlier\" in the iterator's state does not fit this dataset.");
    TFSNAP_TRY(child().Map(epoch, below, 1, out));
  }
  return absl::OkStatus();
}

void WithoutGone::Settle(int64_t epoch, int64_t position) {
  const absl::StatusOr<int64_t> below = PositionBelow(epoch, position);
  if (!(status_ = below.status()).ok()) return;
  SetUnsettled(*below);
  before_ = {0};
  stretch_ = -1;
  status_ = CountTo(epoch, kEndless);
  if (status_.ok()) then_.left_out = child().extent().count - before_.back();
}

}  // namespace tfsnap
