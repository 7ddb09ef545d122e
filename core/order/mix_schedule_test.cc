#include "core/order/mix_schedule.h"

#include <random>

#include "core/order/mix_plan.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

TEST(MixSchedule, KeepsEachSourceWithinTwoOfItsShare) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 30; ++trial) {
    const Ints quotas = {int64_t(1 + random() % 9), int64_t(random() % 9),
                         int64_t(random() % 30)};
    const MixSchedule schedule(quotas, random());
    Ints taken(3);
    for (int64_t position = 0; position < 2 * schedule.period(); ++position) {
      for (int source = 0; source < 3; ++source) {
        ASSERT_EQ(schedule.Taken(source, position), taken[source]);
        ASSERT_NEAR(taken[source],
                    1.0 * position * quotas[source] / schedule.period(), 2);
      }
      const int source = schedule.SourceAt(position);
      ASSERT_EQ(schedule.PositionOf(source, taken[source]++), position);
    }
    EXPECT_EQ(taken, (Ints{2 * quotas[0], 2 * quotas[1], 2 * quotas[2]}));
  }
}

TEST(MixSchedule, NeverTakesFromASourceWithNoQuota) {
  EXPECT_EQ(MixSchedule({3, 0}, 1).PositionOf(1, 0), MixSchedule::kNever);
}

TEST(MixPlan, ChangesItsWeightsWhereAPhaseStarts) {
  const MixPlan plan({{0, 1, {1, 1}}, {10, 1, {0, 1}}});
  EXPECT_EQ(plan.Taken(0, 30), 5);
  EXPECT_EQ(plan.Taken(1, 30), 25);
  EXPECT_EQ(plan.PhaseOf(9), 0);
  EXPECT_EQ(plan.PhaseOf(10), 1);
}

}  // namespace
}  // namespace tfsnap
