// The order in which `mix` takes from its sources. It is frozen; see random.h.
//
// The schedule repeats after sum(quotas) positions. From its start, no source
// is ever a whole element ahead of its share or behind it, so in any stretch a
// source's count is within two of its share.
#ifndef TFSNAP_CORE_ORDER_MIX_SCHEDULE_H_
#define TFSNAP_CORE_ORDER_MIX_SCHEDULE_H_

#include <cstdint>
#include <limits>
#include <vector>

namespace tfsnap {

class MixSchedule {
 public:
  static constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

  static constexpr int64_t kMaxPeriod = 1 << 20;

  // Whether none is negative, and their sum is from 1 to kMaxPeriod.
  static bool Accepts(const std::vector<int64_t>& quotas) {
    int64_t period = 0;
    for (const int64_t quota : quotas) {
      if (quota < 0 || quota > kMaxPeriod) return false;
      period += quota;
    }
    return period > 0 && period <= kMaxPeriod;
  }

  // `seed` chooses where in the period position 0 falls.
  MixSchedule(const std::vector<int64_t>& quotas, uint64_t seed);

  int64_t period() const { return sources_.size(); }
  int SourceAt(int64_t position) const {
    return sources_[(position + phase_) % sources_.size()];
  }
  // How many of the positions before `position` take from `source`.
  int64_t Taken(int source, int64_t position) const {
    return FromStart(source, position + phase_) - skipped_[source];
  }
  // The position that takes element `n` of `source`, or kNever.
  int64_t PositionOf(int source, int64_t n) const;

 private:
  int64_t FromStart(int source, int64_t position) const;

  std::vector<int32_t> sources_, ranks_;     // By position in the period.
  std::vector<std::vector<int32_t>> turns_;  // By source: its positions.
  std::vector<int64_t> skipped_;             // By source: turns before phase_.
  int64_t phase_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_ORDER_MIX_SCHEDULE_H_
