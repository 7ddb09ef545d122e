#include "core/order/mix_plan.h"

#include <algorithm>

namespace tfsnap {

std::optional<MixPhases> ParseMix(absl::Span<const int64_t> numbers,
                                  bool phased) {
  if (numbers.size() < 2) return std::nullopt;
  const uint64_t seed = numbers[0], sources = numbers[1];
  MixPhases phases;
  if (!phased)
    phases.push_back({0, seed, {numbers.begin() + 1, numbers.end()}});
  for (auto rest = numbers.subspan(2); phased && !rest.empty();
       rest.remove_prefix(sources + 1)) {
    if (rest.size() <= sources) return std::nullopt;
    phases.push_back(
        {rest[0], seed, {rest.begin() + 1, rest.begin() + 1 + sources}});
  }
  return AreValid(phases) ? std::optional(phases) : std::nullopt;
}

bool AreValid(const MixPhases& phases) {
  constexpr int64_t kLatestStart = int64_t{1} << 60;
  for (size_t i = 0; i < phases.size(); ++i) {
    const MixPhase& phase = phases[i];
    if ((i ? phase.start <= phases[i - 1].start : phase.start != 0) ||
        phase.start > kLatestStart ||
        phase.quotas.size() != phases[0].quotas.size() ||
        !MixSchedule::Accepts(phase.quotas)) {
      return false;
    }
  }
  return !phases.empty();
}

MixPhases Join(MixPhases earlier, int64_t origin, const MixPhases& later) {
  while (!earlier.empty() && earlier.back().start >= origin) earlier.pop_back();
  for (size_t i = 0; i < later.size(); ++i) {
    if (i + 1 < later.size() && later[i + 1].start <= origin) continue;
    earlier.emplace_back(later[i]).start = std::max(later[i].start, origin);
  }
  return earlier;
}

MixPlan::MixPlan(const MixPhases& phases) {
  for (const MixPhase& phase : phases) {
    std::vector<int64_t> taken(phase.quotas.size());
    for (size_t source = 0; !phases_.empty() && source < taken.size();
         ++source) {
      taken[source] = Taken(source, phase.start);
    }
    phases_.push_back(
        {phase.start, {phase.quotas, phase.seed}, std::move(taken)});
  }
}

const MixPlan::Phase& MixPlan::PhaseAt(int64_t position) const {
  const auto has_begun = [&](const Phase& phase) {
    return phase.start <= position;
  };
  return std::partition_point(phases_.begin() + 1, phases_.end(),
                              has_begun)[-1];
}

int MixPlan::SourceAt(int64_t position) const {
  const Phase& phase = PhaseAt(position);
  return phase.schedule.SourceAt(position - phase.start);
}

int64_t MixPlan::Taken(int source, int64_t position) const {
  const Phase& phase = PhaseAt(position);
  return phase.taken[source] +
         phase.schedule.Taken(source, position - phase.start);
}

int64_t MixPlan::PositionOf(int source, int64_t n) const {
  const auto has_begun = [&](const Phase& phase) {
    return phase.taken[source] <= n;
  };
  const Phase& phase =
      std::partition_point(phases_.begin() + 1, phases_.end(), has_begun)[-1];
  const int64_t within =
      phase.schedule.PositionOf(source, n - phase.taken[source]);
  return within == MixSchedule::kNever ? within : phase.start + within;
}

}  // namespace tfsnap
