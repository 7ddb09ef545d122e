#include "core/order/split_order.h"

#include <random>

#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

TEST(SplitOrder, SidesAreDisjointCompleteAndExactInEachPeriod) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const int64_t period = 1 + random() % 30, quota = random() % (period + 1);
    const uint64_t key = random();
    SCOPED_TRACE(testing::Message() << quota << " of " << period);
    Ints rows;
    for (const bool side : {false, true}) {
      const SplitOrder order(key, quota, period, side);
      const int64_t count = order.CountBefore(3 * period);
      EXPECT_EQ(count, 3 * (side ? period - quota : quota));
      for (int64_t n = 0; n < count; ++n) {
        rows.push_back(order.RowOf(n));
        ASSERT_EQ(order.CountBefore(rows.back()), n);
      }
    }
    EXPECT_EQ(Sorted(rows), Range(0, 3 * period));
  }
}

}  // namespace
}  // namespace tfsnap
