#include "core/decode/fixed_layout.h"

#include "core/testing/arrays.h"
#include "core/testing/checks.h"
#include "core/testing/programs.h"
#include "core/testing/snapshots.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

// Six elements of 8 kB each, which are large enough to be read into place.
class LargeElements : public testing::Test {
 protected:
  LargeElements() {
    std::vector<Arrays> elements;
    for (int i = 0; i < 6; ++i)
      elements.push_back({Vector(Range(1000 * i, 1000 * (i + 1)))});
    const Commit commit =
        TestSave(root_.path(), Compression::kNone, 1).AddChunk(elements);
    chunk_.emplace(std::make_shared<ChunkFolder>(ChunkFolder{
                       root_.path(), {"", Compression::kNone, 1}, nullptr}),
                   commit);
  }

  std::optional<Ints> TryRead(int64_t first, int64_t count,
                              int64_t size = 1000) {
    const ColumnSpec spec = Int64Column({-1, size});
    const Dims batch = {count};
    const auto pool = BufferPool::Shared();
    Column column(spec, batch, pool.get());
    if (!FixedLayout::Of({spec}, 1)->TryRead(*chunk_,
                                             Must(chunk_->Index())->index,
                                             first, count, pool.get(), &column))
      return std::nullopt;
    return IntsOf(Must(column.Finish()));
  }

  const ScratchFolder root_;
  std::optional<Chunk> chunk_;
};

TEST_F(LargeElements, AreReadIntoPlaceAloneOrAcrossBlocks) {
  EXPECT_EQ(TryRead(2, 1), Range(2000, 3000));
  EXPECT_EQ(TryRead(3, 3), Range(3000, 6000));
}

TEST_F(LargeElements, DamageIsLeftToTheGeneralReader) {
  FlipByte(chunk_->path(), 100);
  EXPECT_EQ(TryRead(0, 1), std::nullopt);
  EXPECT_EQ(TryRead(0, 6), std::nullopt);
}

TEST_F(LargeElements, AnotherShapeIsLeftToTheGeneralReader) {
  EXPECT_EQ(TryRead(0, 2, /*size=*/999), std::nullopt);
}

TEST(FixedLayout, NeedsPlainColumnsOfKnownShapes) {
  EXPECT_FALSE(FixedLayout::Of({Int64Column({-1, -1})}, 1));
  EXPECT_FALSE(FixedLayout::Of({{DType::kString, PartialShape(Dims{-1})}}, 1));
}

}  // namespace
}  // namespace tfsnap
