#include "core/view/view.h"

#include "absl/strings/str_split.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"
#include "core/testing/programs.h"
#include "core/testing/snapshots.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

// The first snapshot has the rows 0 to 9, and the second 100 to 104.
class TwoSnapshots : public testing::Test {
 protected:
  TwoSnapshots() {
    SaveNumbered(first_.path(), 0, 10, 4);
    SaveNumbered(second_.path(), 100, 105, 5);
  }

  ViewSource Source(const std::string& steps) {
    ViewSource source =
        SourceOf({first_.path(), second_.path()}, absl::StrSplit(steps, ','));
    source.tables = {Vector({7, 2, 7})};
    return source;
  }

  // Each element's arrays, as Show has them.
  Lines Shown(const std::string& steps, std::vector<ColumnSpec> columns) {
    ViewSource source = Source(steps);
    source.columns = columns;
    const auto run =
        TestProgram(source, {"elements 0 0 0 0"}, columns.size()).Start();
    Lines shown;
    for (Arrays next; !(next = Must(NextOf(*run))).empty();)
      shown.push_back(Show(next));
    return shown;
  }

  // Of the first snapshot, after these steps.
  Ints Ids(const std::string& steps) {
    return Must(Drain(
        *TestProgram(Source(kIds + steps), {"elements 0 0 0 0"}).Start()));
  }

  const ScratchFolder first_, second_;
};

TEST_F(TwoSnapshots, AListHasThemEndToEnd) {
  EXPECT_EQ(Shown("source 0 2 2 0,slice 9 1 2", {Int64Column()}),
            (Lines{"[] 9", "[] 100"}));
}

TEST_F(TwoSnapshots, Chunk) { EXPECT_EQ(Ids(",chunk 1"), Range(4, 8)); }

TEST_F(TwoSnapshots, Slice) {
  EXPECT_EQ(Ids(",slice 1 3 -1"), (Ints{1, 4, 7}));
  EXPECT_EQ(Ids(",slice 8 1 5"), (Ints{8, 9}));
  EXPECT_EQ(Ids(",slice 11 1 -1"), Ints());
}

TEST_F(TwoSnapshots, Repeat) {
  EXPECT_EQ(Ids(",slice 0 1 2,repeat 3"), (Ints{0, 1, 0, 1, 0, 1}));
  EXPECT_EQ(Ids(",repeat -1,slice 1000000008 1 3"), (Ints{8, 9, 0}));
}

TEST_F(TwoSnapshots, ShuffleHasANewOrderInEachPassIfAsked) {
  for (const bool reshuffles : {false, true}) {
    const Ints ids = Ids(absl::StrCat(",shuffle ", reshuffles, " 5,repeat 2"));
    ASSERT_EQ(ids.size(), 20u);
    const Ints first(ids.begin(), ids.begin() + 10),
        second(ids.begin() + 10, ids.end());
    EXPECT_NE(first, Range(0, 10));
    EXPECT_EQ(Sorted(first), Range(0, 10));
    EXPECT_EQ(Sorted(second), Range(0, 10));
    EXPECT_EQ(first != second, reshuffles);
  }
}

TEST_F(TwoSnapshots, SplitGivesEachRowToOneSide) {
  Ints ids = Ids(",split 9 0 3 10 0");
  EXPECT_EQ(ids.size(), 3u);
  for (const int64_t id : Ids(",split 9 0 3 10 1")) ids.push_back(id);
  EXPECT_EQ(Sorted(ids), Range(0, 10));
}

TEST_F(TwoSnapshots, Select) {
  EXPECT_EQ(Ids(",select 0 0 7 -1"), (Ints{7, 2, 7}));
}

TEST_F(TwoSnapshots, MixTakesByItsQuotasAndKeepsEachOrder) {
  Ints low, high;
  for (const int64_t id : Ids(",source 1 1 2 0,mix 1 2 1,slice 0 1 9"))
    (id < 100 ? low : high).push_back(id);
  EXPECT_EQ(low, Range(0, 6));
  EXPECT_EQ(high, Range(100, 103));
}

TEST_F(TwoSnapshots, ZipEndsWithItsShorterSide) {
  EXPECT_EQ(Shown("source 0 1 2 0,source 1 1 2 0,zip 2,slice 3 1 -1",
                  {Int64Column(), Int64Column()}),
            (Lines{"[] 3; [] 103", "[] 4; [] 104"}));
}

TEST_F(TwoSnapshots, BatchKeepsOrDropsTheRemainder) {
  EXPECT_EQ(Shown("source 1 1 2 0,batch 3 0", {Int64Column({-1})}),
            (Lines{"[3] 100,101,102", "[2] 103,104"}));
  EXPECT_EQ(Shown("source 1 1 2 0,batch 3 1", {Int64Column({3})}),
            Lines{"[3] 100,101,102"});
}

TEST_F(TwoSnapshots, PackGivesPositionsSegmentsAndTokens) {
  const ColumnSpec numbers{DType::kInt32, PartialShape(Dims{4})};
  EXPECT_EQ(Shown("source 0 1 2 1,slice 0 1 3,pack 4",
                  {numbers, numbers, Int64Column({4})}),
            (Lines{"[4] 0,0,1,0; [4] 1,2,2,3; [4] 0,10,11,20",
                   "[4] 0,1,0,0; [4] 1,1,0,0; [4] 21,22,0,0"}));
}

TEST_F(TwoSnapshots, IndexGivesTheEpochAndTheStoredPlace) {
  EXPECT_EQ(Shown("source 1 1 2 0,repeat 2,slice 4 1 2,index",
                  {Int64Column(), Int64Column(), Int64Column()}),
            (Lines{"[] 0; [] 4; [] 104", "[] 1; [] 0; [] 100"}));
}

TEST_F(TwoSnapshots, TheParserNamesAMalformedStep) {
  for (const std::string step :
       {"later", "slice 0 1", "slice 0 0 1", "slice -1 1 1", "repeat x",
        "batch 0 0", "split 1 0 11 10 0", "zip 2", "mix 1 1 1", "mix 1 0",
        "pack 0", "source 0 1 2 2", "from 1 0"}) {
    EXPECT_TRUE(Fails(Source(kIds + ("," + step)).NewView(),
                      Code::kInvalidArgument, "\"" + step + "\""));
  }
}

TEST_F(TwoSnapshots, TheParserWantsOneTree) {
  EXPECT_TRUE(Fails(Source("source 0 1 2 0,source 1 1 2 0").NewView(),
                    Code::kInvalidArgument, "do not fit together"));
}

}  // namespace
}  // namespace tfsnap
