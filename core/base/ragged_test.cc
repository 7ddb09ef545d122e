#include "core/base/ragged.h"

#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

TEST(RaggedRow, HasOneLevelLessWithSplitsFromZero) {
  // [[[10], [11, 12]], [], [[], [13, 14]]]
  const Arrays parts = {Vector({0, 2, 2, 4}), Vector({0, 1, 3, 3, 5}),
                        Vector(Range(10, 15))};
  const char* const rows[] = {"[3] 0,1,3; [3] 10,11,12", "[1] 0; [0]",
                              "[3] 0,0,2; [2] 13,14"};
  Arrays row;
  for (int i = 0; i < 3; ++i) {
    Must(RaggedRow(parts, i, &row));
    EXPECT_EQ(Show(row), rows[i]);
  }
}

absl::Status FirstRowOfThreeValues(const Ints& splits) {
  Arrays row;
  return RaggedRow({Vector(splits), Vector({1, 2, 3})}, 0, &row);
}

TEST(RaggedRow, SplitsThatDescend) {
  EXPECT_TRUE(Fails(FirstRowOfThreeValues({2, 1}), Code::kDataLoss));
}

TEST(RaggedRow, ANegativeSplit) {
  EXPECT_TRUE(Fails(FirstRowOfThreeValues({-1, 1}), Code::kDataLoss));
}

TEST(RaggedRow, ASplitPastTheValues) {
  EXPECT_TRUE(Fails(FirstRowOfThreeValues({0, 4}), Code::kDataLoss));
}

TEST(RaggedRow, TooFewSplits) {
  EXPECT_TRUE(Fails(FirstRowOfThreeValues({0}), Code::kDataLoss));
}

}  // namespace
}  // namespace tfsnap
