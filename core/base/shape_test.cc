#include "core/base/shape.h"

#include "core/testing/checks.h"

namespace tfsnap {
namespace {

TEST(Shape, CountsItsValues) {
  EXPECT_EQ(Shape().count(), 1);
  EXPECT_EQ((Shape{2, 3, 4}).count(), 24);
  EXPECT_EQ((Shape{2, 0, 4}).count(), 0);
}

TEST(PartialShape, AdmitsWhatFitsItsKnownSizes) {
  const PartialShape shape(Dims{-1, 3});
  EXPECT_FALSE(shape.IsKnown());
  EXPECT_TRUE(shape.Admits({7, 3}));
  EXPECT_FALSE(shape.Admits({7, 4}));
  EXPECT_FALSE(shape.Admits({3}));
  EXPECT_TRUE(PartialShape().Admits({1, 2, 3}));
}

TEST(PartialShape, BatchingChangesOnlyAKnownRank) {
  EXPECT_EQ(PartialShape(Dims{3}).Batched().Text(), "[?,3]");
  EXPECT_EQ(PartialShape(Dims{5, 3}).Unbatched().Text(), "[3]");
  EXPECT_EQ(PartialShape().Batched().Text(), "<unknown>");
}

}  // namespace
}  // namespace tfsnap
