#include "core/order/shuffle_order.h"

#include <algorithm>

#include "core/order/random.h"

namespace tfsnap {
namespace {

constexpr int64_t kStrata = 512;
// Below this, a Feistel network is measurably short of uniform.
constexpr int64_t kTableUpTo = 4096;

// Keep the random streams of one seed and epoch apart.
enum Purpose : uint64_t { kUniform, kRotation, kDeal, kStratum, kLane };

}  // namespace

ShuffleOrder::ShuffleOrder(int64_t elements, int64_t element_bytes,
                           uint64_t seed)
    : elements_(elements), seed_(seed) {
  const int64_t capacity =
      std::max<int64_t>(kWindowBytes / std::max<int64_t>(element_bytes, 16), 1);
  windows_ = std::max<int64_t>((elements + capacity - 1) / capacity, 1);
  window_elements_ = elements / windows_;
  leftovers_ = elements % windows_;
}

void ShuffleOrder::Prepare(int64_t epoch, int64_t window, int64_t size) {
  epoch_ = epoch;
  window_ = window;
  const auto key = [&](Purpose purpose, uint64_t which) {
    return Hash(Hash(Hash(seed_, epoch), purpose), which);
  };
  if (windows_ == 1) {
    key_ = key(kUniform, 0);
    if (size <= kTableUpTo) table_ = Shuffled(key_, size);
    return;
  }
  key_ = key(kLane, window);

  // Rotating the data moves the runs' edges and the leftovers in each epoch.
  const int64_t rotation = Below(key(kRotation, 0), elements_);
  const int64_t strata = std::min(kStrata, window_elements_);
  const auto deal =
      Shuffled(key(kDeal, window), strata + (window < leftovers_));
  runs_.clear();
  int64_t slot = 0;
  for (const int64_t stratum : deal) {
    int64_t first = windows_ * window_elements_ + window, length = 1;
    if (stratum < strata) {
      const int64_t before = stratum * window_elements_ / strata;
      length = (stratum + 1) * window_elements_ / strata - before;
      first = before * windows_ +
              length * Permute(key(kStratum, stratum), windows_, window);
    }
    first = (first + rotation) % elements_;
    const int64_t unwrapped = std::min(length, elements_ - first);
    runs_.push_back({slot, first, unwrapped});
    if (unwrapped < length) {
      runs_.push_back({slot + unwrapped, 0, length - unwrapped});
    }
    slot += length;
  }

  // Lanes follow the position in the epoch, not in the window.
  const int64_t begin =
      window * window_elements_ + std::min(window, leftovers_);
  lane_starts_ = {0};
  lane_runs_.clear();
  size_t run = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int64_t start = lane_starts_.back();
    const int64_t first_turn = (lane + kLanes - begin % kLanes) % kLanes;
    const int64_t turns = (size - first_turn + kLanes - 1) / kLanes;
    while (run + 1 < runs_.size() && runs_[run + 1].slot <= start) ++run;
    lane_runs_.push_back(run);
    lane_starts_.push_back(start + turns);
  }
}

ShuffleOrder::Pick ShuffleOrder::At(int64_t epoch, int64_t position) {
  const int lane = position % kLanes;
  if (windows_ == 1) {
    if (epoch != epoch_) Prepare(epoch, 0, elements_);
    const int64_t element =
        table_.empty() ? Permute(key_, elements_, position) : table_[position];
    return {element, 0, elements_, lane};
  }
  const int64_t in_larger = leftovers_ * (window_elements_ + 1);
  const bool larger = position < in_larger;
  const int64_t size = window_elements_ + larger;
  if (!larger) position -= in_larger;
  const int64_t window = position / size + (larger ? 0 : leftovers_);
  if (epoch != epoch_ || window != window_) Prepare(epoch, window, size);

  const int64_t slot =
      lane_starts_[lane] + Permute(Hash(key_, lane),
                                   lane_starts_[lane + 1] - lane_starts_[lane],
                                   position % size / kLanes);
  const Run* run = &runs_[lane_runs_[lane]];
  while (slot >= run->slot + run->size) ++run;
  const int64_t shift = run->first - run->slot;
  return {slot + shift, std::max(run->slot, lane_starts_[lane]) + shift,
          std::min(run->slot + run->size, lane_starts_[lane + 1]) + shift,
          lane};
}

}  // namespace tfsnap
