#include "core/format/block_index.h"

#include "core/format/envelope.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

// Two blocks of two elements, whose second component has no tokens.
BlockIndex IndexWithTokens(const Ints& tokens) {
  IndexBuilder builder(2);
  for (int i = 0; i < 4; ++i) {
    builder.AddRecord(0, tokens[i]);
    builder.AddRecord(1, IndexBuilder::kNotTokens);
    if (i % 2) builder.EndBlock(2, 1'000'000, 2'000'000, /*crc=*/i);
  }
  return Must(BlockIndex::Parse(builder.index().Encode()));
}

TEST(BlockIndex, HasRunningTotals) {
  const BlockIndex index = IndexWithTokens({3, 3, 3, 3});
  EXPECT_EQ(index.elements, (Ints{0, 2, 4}));
  EXPECT_EQ(index.stored, (Ints{0, 1'000'000, 2'000'000}));
  EXPECT_EQ(index.raw, (Ints{0, 2'000'000, 4'000'000}));
  EXPECT_EQ(index.crcs, (std::vector<uint32_t>{1, 3}));
  EXPECT_EQ(index.tokens, (std::map<int, Offsets>{{0, {0, 6, 12}}}));
  EXPECT_TRUE(index.lengths.empty());
}

TEST(BlockIndex, ListsLengthsThatDifferInEitherWidth) {
  EXPECT_EQ(IndexWithTokens({3, 3, 0, 5}).lengths.at(0), (Lengths{3, 3, 0, 5}));
  EXPECT_EQ(IndexWithTokens({3, 70'000, 1, 1}).lengths.at(0),
            (Lengths{3, 70'000, 1, 1}));
}

TEST(BlockIndex, TalliesNoComponentThatIsEverSomethingElse) {
  EXPECT_TRUE(
      IndexWithTokens({3, 4, IndexBuilder::kNotTokens, 5}).tokens.empty());
}

TEST(BlockIndex, ABlockThatIsCutShort) {
  const std::string file = IndexWithTokens({3, 3, 3, 3}).Encode();
  absl::string_view payload = Must(Unwrap("IX", file));
  payload.remove_suffix(1);
  EXPECT_TRUE(Fails(BlockIndex::Parse(Wrap("IX", payload)), Code::kDataLoss));
}

TEST(FindBlock, PassesOverEmptyBlocks) {
  Ints found;
  for (int i = 0; i < 5; ++i) found.push_back(FindBlock({0, 2, 2, 5}, i));
  EXPECT_EQ(found, (Ints{0, 0, 2, 2, 2}));
}

}  // namespace
}  // namespace tfsnap
