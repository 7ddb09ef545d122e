// The turns of a mix whose weights may change on the way. It is frozen.
#ifndef TFSNAP_CORE_ORDER_MIX_PLAN_H_
#define TFSNAP_CORE_ORDER_MIX_PLAN_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/order/mix_schedule.h"

namespace tfsnap {

// The weights that hold from one position on. Its schedule starts there.
struct MixPhase {
  int64_t start;
  uint64_t seed;
  std::vector<int64_t> quotas;
};
using MixPhases = std::vector<MixPhase>;

// Reads the numbers of a step "mix SEED QUOTA...", or if it is `phased`, of
// "mixes SEED SOURCES" and then "START QUOTA..." for each phase.
std::optional<MixPhases> ParseMix(absl::Span<const int64_t> numbers,
                                  bool phased);
// Whether the first starts at 0, and all have later starts and like sources.
bool AreValid(const MixPhases& phases);

// The `earlier` phases up to `origin`, and from there those of `later`.
MixPhases Join(MixPhases earlier, int64_t origin, const MixPhases& later);

// Its methods are those of MixSchedule.
class MixPlan {
 public:
  explicit MixPlan(const MixPhases& phases);

  int SourceAt(int64_t position) const;
  int PhaseOf(int64_t position) const {
    return &PhaseAt(position) - phases_.data();
  }
  int64_t Taken(int source, int64_t position) const;
  int64_t PositionOf(int source, int64_t n) const;

 private:
  struct Phase {
    int64_t start;
    MixSchedule schedule;
    std::vector<int64_t> taken;  // Before it, by source.
  };
  const Phase& PhaseAt(int64_t position) const;

  std::vector<Phase> phases_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_ORDER_MIX_PLAN_H_
