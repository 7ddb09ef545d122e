#include "core/order/mix_schedule.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>

#include "core/order/random.h"

namespace tfsnap {

// A source's turn k may be taken once its share exceeds k, and is due before
// its share exceeds k + 1. Taking the turn that is due first meets them all.
MixSchedule::MixSchedule(const std::vector<int64_t>& quotas, uint64_t seed)
    : turns_(quotas.size()) {
  const int64_t period =
      std::accumulate(quotas.begin(), quotas.end(), int64_t{0});
  using Turn = std::pair<int64_t, int>;  // A position and a source.
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> early, ready;
  for (size_t source = 0; source < quotas.size(); ++source) {
    if (quotas[source] > 0) early.emplace(0, source);
  }
  for (int64_t position = 0; position < period; ++position) {
    for (; !early.empty() && early.top().first <= position; early.pop()) {
      const int source = early.top().second;
      const int64_t next = turns_[source].size() + 1;
      ready.emplace((next * period - 1) / quotas[source], source);
    }
    const int source = ready.top().second;
    ready.pop();
    sources_.push_back(source);
    ranks_.push_back(turns_[source].size());
    turns_[source].push_back(position);
    early.emplace(turns_[source].size() * period / quotas[source], source);
  }
  phase_ = Below(Scramble(seed), period);
  for (size_t source = 0; source < quotas.size(); ++source) {
    skipped_.push_back(FromStart(source, phase_));
  }
}

int64_t MixSchedule::FromStart(int source, int64_t position) const {
  const std::vector<int32_t>& turns = turns_[source];
  const int64_t period = sources_.size(), within = position % period;
  return position / period * turns.size() +
         (sources_[within] == source
              ? ranks_[within]
              : std::lower_bound(turns.begin(), turns.end(), within) -
                    turns.begin());
}

int64_t MixSchedule::PositionOf(int source, int64_t n) const {
  const int64_t quota = turns_[source].size(), period = sources_.size();
  if (quota == 0 || n / quota > kNever / period / 2) return kNever;
  n += skipped_[source];
  return n / quota * period + turns_[source][n % quota] - phase_;
}

}  // namespace tfsnap
