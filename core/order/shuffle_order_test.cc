#include "core/order/shuffle_order.h"

#include <map>
#include <set>

#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

Ints ShuffledOrder(int64_t elements, int64_t bytes, uint64_t seed,
                   int64_t epoch) {
  ShuffleOrder order(elements, bytes, seed);
  Ints all;
  for (int64_t i = 0; i < elements; ++i)
    all.push_back(order.At(epoch, i).element);
  return all;
}

TEST(ShuffleOrder, IsAPermutationInOneWindowOrInMany) {
  for (const int64_t elements : {1, 2, 63, 64, 65, 1000, 4099}) {
    for (const int64_t bytes : {8, 300'000, 50 << 20}) {
      EXPECT_EQ(Sorted(ShuffledOrder(elements, bytes, 7, 1)),
                Range(0, elements))
          << elements << " of " << bytes;
    }
  }
}

TEST(ShuffleOrder, DependsOnTheSeedAndTheEpoch) {
  const Ints order = ShuffledOrder(100, 8, 7, 0);
  EXPECT_NE(order, Range(0, 100));
  EXPECT_NE(order, ShuffledOrder(100, 8, 8, 0));
  EXPECT_NE(order, ShuffledOrder(100, 8, 7, 1));
}

TEST(ShuffleOrder, DoesNotDependOnWhatWasAskedBefore) {
  const Ints forwards = ShuffledOrder(1000, 300'000, 7, 2);
  ShuffleOrder order(1000, 300'000, 7);
  ASSERT_TRUE(order.windowed());
  for (int64_t i = 999; i >= 0; i -= 37) {
    order.At(3, i / 2);
    EXPECT_EQ(order.At(2, i).element, forwards[i]);
  }
}

}  // namespace
}  // namespace tfsnap
