#include "core/base/array.h"

#include "core/base/buffer_pool.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

TEST(Array, RowsShareItsMemoryAndKeepThatAlive) {
  Array matrix = Int64Array({1, 2, 3, 4, 5, 6}, {3, 2});
  const Array row = matrix.Row(1), rows = matrix.Rows(1, 2);
  EXPECT_EQ(row.data, matrix.data + 16);
  matrix = {};
  EXPECT_EQ(Show(row), "[2] 3,4");
  EXPECT_EQ(Show(rows), "[2,2] 3,4,5,6");
}

TEST(Array, WholeCopiesOnlyAPart) {
  const Array all = Strings({"a", "b", "c"}), part = all.Rows(1, 2);
  EXPECT_EQ(Must(all.Whole()).data, all.data);
  const Array copy = Must(part.Whole());
  EXPECT_NE(copy.data, part.data);
  EXPECT_EQ(Show(copy), "[2] 'b','c'");
}

TEST(Array, IsAlignedAtEverySize) {
  for (const int64_t size : {0, 1, 63, 1000, 1 << 20}) {
    const Array array = Must(NewArray(DType::kUint8, {size}));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(array.data) % kAlignment, 0u) << size;
  }
}

TEST(Array, RefusesAShapeThatNoneCanHave) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  for (const Shape& shape : {Shape{-1}, Shape{kHuge, kHuge},
                             Shape{0, kHuge, kHuge}, Shape(kMaxRank + 1, 1)})
    EXPECT_TRUE(Fails(NewArray(DType::kInt64, shape), Code::kInvalidArgument));
}

TEST(Array, SpreadsItsFirstValueNoFurtherThanAsked) {
  const Array array = Vector({7, 0, 0, 0, 0, 0, 9});
  SpreadValue(array.dtype, array.data, 6);
  EXPECT_EQ(Show(array), "[7] 7,7,7,7,7,7,9");
}

}  // namespace
}  // namespace tfsnap
