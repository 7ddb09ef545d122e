#include "core/view/repeat.h"

#include <algorithm>

namespace tfsnap {

void Repeat::AddEarlier(std::unique_ptr<Node> child, int64_t until,
                        std::function<void(int64_t)> settled) {
  children_.push_back(std::move(child));
  untils_.push_back(until);
  settled_ = std::move(settled);
}

absl::InlinedVector<Repeat::Stretch, 1> Repeat::StretchesOf(
    int64_t pass) const {
  absl::InlinedVector<Stretch, 1> stretches;
  int64_t first = Times(pass, used_), left = times_;
  for (size_t i = 0; i < untils_.size() && left > 0; ++i) {
    if (untils_[i] <= first) continue;
    const int64_t repetitions =
        untils_[i] == kUnsettled ? left : std::min(untils_[i] - first, left);
    Node* const earlier = children_[i + 1].get();
    if (auto* without = dynamic_cast<WithoutGone*>(earlier)) {
      const bool has_last =
          untils_[i] != kUnsettled && first + repetitions == untils_[i];
      if (repetitions > has_last)
        stretches.push_back(
            {&without->whole(), first, repetitions - has_last, without});
      if (has_last) stretches.push_back({without, untils_[i] - 1, 1, without});
    } else {
      stretches.push_back({earlier, first, repetitions});
    }
    first += repetitions;
    if (left < kEndless || repetitions == left) left -= repetitions;
  }
  if (left > 0) stretches.push_back({&child(), first, left});
  return stretches;
}

absl::Status Repeat::Refresh() {
  TFSNAP_TRY(Node::Refresh());
  child().Reach(0, kEndless, [](Node& node, int64_t, int64_t items) {
    auto* inner = dynamic_cast<Repeat*>(&node);
    if (!inner || !inner->is_cut_ || !inner->child().extent().complete) return;
    const int64_t size = std::max<int64_t>(inner->child().extent().count, 1);
    inner->used_ = std::max<int64_t>(
        std::min((items + size - 1) / size, inner->times_), inner->used_);
  });
  return absl::OkStatus();
}

void Repeat::Reach(int64_t epoch, int64_t items, Reached visit) {
  visit(*this, epoch, items);
  const auto stretches = StretchesOf(epoch);
  for (const Stretch& stretch : stretches) {
    const Extent below = stretch.child->extent();
    const int64_t size = below.complete ? std::max<int64_t>(below.count, 1)
                                        : kEndless,
                  all = Times(size, stretch.repetitions);
    if (items > all && &stretch != &stretches.back()) {
      items -= all;
      continue;
    }
    const int64_t before =
        std::max<int64_t>(std::min(items, all) - 1, 0) / size;
    const int64_t left = items - before * size;
    return stretch.child->Reach(stretch.first + before,
                                left < size ? left : kEndless, visit);
  }
}

Extent Repeat::extent() const {
  int64_t count = 0;
  for (const Stretch& stretch : StretchesOf(pass_)) {
    const Extent below = stretch.child->extent();
    if (!below.complete) return {count + below.count, false};
    count = std::min(count + Times(below.count, stretch.repetitions), kEndless);
  }
  return {count, true};
}

absl::Status Repeat::Map(int64_t epoch, int64_t begin, int64_t count,
                         ItemRanges* out) {
  for (const Stretch& stretch : StretchesOf(epoch)) {
    // An unfinished child is still in its first repetition.
    const int64_t size = stretch.child->extent().count,
                  all = Times(size, stretch.repetitions);
    while (count > 0 && begin < all) {
      const int64_t offset = begin % size,
                    step = std::min(count, size - offset);
      TFSNAP_TRY(
          stretch.child->Map(stretch.first + begin / size, offset, step, out));
      begin += step;
      count -= step;
    }
    begin -= all;
  }
  return count > 0 ? TooFar() : absl::OkStatus();
}

void Repeat::Settle(int64_t epoch, int64_t position) {
  if (untils_.empty() || untils_.back() != kUnsettled) return;
  int64_t until = untils_.size() > 1 ? untils_.end()[-2] : 0;
  for (const Stretch& stretch : StretchesOf(epoch)) {
    const Extent below = stretch.child->extent();
    const int64_t size =
        below.complete ? std::max<int64_t>(below.count, 1) : kEndless;
    const int64_t begun =
        std::min((position + size - 1) / size, stretch.repetitions);
    until = std::max(until, stretch.first + begun);
    const bool is_here = position <= Times(size, stretch.repetitions);
    if (is_here && begun > 0 && stretch.without &&
        until == stretch.first + begun)
      stretch.without->Settle(until - 1, position - (begun - 1) * size);
    if (is_here) break;
    position -= Times(size, stretch.repetitions);
  }
  ForEach<WithoutGone>([](WithoutGone* without) { without->SettleEnded(); });
  settled_(untils_.back() = until);
}

}  // namespace tfsnap
