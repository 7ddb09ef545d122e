#include "core/order/pool_order.h"

#include <algorithm>
#include <random>
#include <set>

#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

Ints RandomLengths(int count, int longest) {
  std::mt19937 random(1);
  Ints lengths(count);
  for (int64_t& length : lengths) length = 1 + random() % longest;
  return lengths;
}

Ints ExamplesIn(const std::vector<ExampleGroup>& groups) {
  Ints examples;
  for (const ExampleGroup& group : groups)
    examples.insert(examples.end(), group.begin(), group.end());
  return Sorted(examples);
}

TEST(PackRows, PutsEachExampleInOneRowAndWastesLittle) {
  const Ints lengths = RandomLengths(2048, 60);
  const auto rows = PackRows(lengths, {}, 100, 5);
  EXPECT_EQ(ExamplesIn(rows), Range(0, 2048));
  int64_t total = 0;
  for (const ExampleGroup& row : rows) {
    int64_t tokens = 0;
    for (const int32_t example : row) tokens += lengths[example];
    EXPECT_LE(tokens, 100);
    total += tokens;
  }
  EXPECT_GT(total, 0.95 * 100 * rows.size());
}

TEST(PackRows, KeepsCopiesOfAnExampleApart) {
  std::vector<uint64_t> names;
  for (int i = 0; i < 200; ++i) names.push_back(i % 10);
  const auto rows = PackRows(Ints(200, 1), names, 100, 0);
  EXPECT_EQ(ExamplesIn(rows), Range(0, 200));
  for (const ExampleGroup& row : rows) {
    std::set<uint64_t> seen;
    for (const int32_t example : row)
      EXPECT_TRUE(seen.insert(names[example]).second);
  }
}

TEST(BatchByLength, StaysWithinTheLimitOncePadded) {
  Ints lengths = RandomLengths(500, 60);
  lengths[0] = kLeftOut;
  const auto batches = BatchByLength(lengths, 200);
  EXPECT_EQ(ExamplesIn(batches), Range(1, 500));
  for (const ExampleGroup& batch : batches) {
    for (const int32_t example : batch)
      EXPECT_LE(lengths[example] * batch.size(), 200u);
  }
}

}  // namespace
}  // namespace tfsnap
