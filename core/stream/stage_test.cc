#include "core/stream/stage.h"

#include "absl/strings/escaping.h"
#include "core/format/crc32c.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"
#include "core/testing/programs.h"
#include "core/testing/snapshots.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

// Each test has the rows 0 to 5.
class Stages : public testing::Test {
 protected:
  Stages() { SaveNumbered(root_.path(), 0, 6, 4); }

  TestProgram After(Lines stages, bool of_tokens = false, size_t outputs = 1) {
    stages.insert(stages.begin(), "items 0 0 0 0");
    return {SourceOf({root_.path()}, {of_tokens ? "source 0 1 2 1" : kIds},
                     {Int64Column(Dims(of_tokens, -1))}),
            stages, outputs};
  }
  static Ints All(const TestProgram& program) {
    return Must(Drain(*program.Start()));
  }
  static std::string First(const TestProgram& program) {
    return Show(Must(NextOf(*program.Start())));
  }

  const ScratchFolder root_;
};

TEST_F(Stages, SliceAndRepeat) {
  EXPECT_EQ(All(After({"slice 1 2 2", "repeat 2 0 0"})), (Ints{1, 3, 1, 3}));
}

TEST_F(Stages, Enumerate) {
  EXPECT_EQ(First(After({"slice 4 1 -1", "enumerate 70"}, false, 2)),
            "[] 70; [] 4");
}

TEST_F(Stages, Unbatch) {
  EXPECT_EQ(All(After({"unbatch 1", "slice 1 2 3"}, true)), (Ints{10, 20, 22}));
}

TEST_F(Stages, MixKeepsToItsQuotas) {
  EXPECT_EQ(Sorted(All(After({"slice 0 1 3", "items 0 0 1 0", "slice 5 1 -1",
                              "mix 1 2 3 1", "slice 0 1 4"}))),
            (Ints{0, 1, 2, 5}));
}

TEST_F(Stages, PaddedAndRaggedBatches) {
  EXPECT_EQ(First(After({"batch pad 1 -1 2 3 0 0 1 8 0"}, true)),
            "[3,3] 0,-1,-1,10,11,-1,20,21,22");
  EXPECT_EQ(First(After({"batch ragged 0 0 2 0 0 1 8 0"}, true)),
            "[] {[3] 0,1,3; [3] 0,10,11}");
}

TEST_F(Stages, PoolsGiveEachTokenOnce) {
  Ints tokens;
  for (int id = 0; id < 6; ++id)
    absl::c_copy(TokensOf(id), std::back_inserter(tokens));
  for (const Lines& stages :
       {Lines{"pack 1 6 error 1 0 1 0 1 2"},
        Lines{"token_batches 1 6 error 1 0", "collate pad 1 -1 2"}}) {
    Ints given = Sorted(All(After(stages, true)));
    given.erase(given.begin(), absl::c_upper_bound(given, -1));  // The padding.
    EXPECT_EQ(given, tokens) << stages[0];
  }
}

TEST_F(Stages, CacheComputesEachRowOnce) {
  std::atomic<int> calls{0};
  TestProgram program =
      After({absl::StrCat("map 1 0 1 ", kFunction), "cache 1 0"});
  program.slots[1].step = StepState::Of("");
  program.function = [&](int64_t id) { return ++calls, id + 1; };
  EXPECT_EQ(All(program), Range(1, 7));
  EXPECT_EQ(All(program), Range(1, 7));
  EXPECT_EQ(calls, 6);
}

TEST_F(Stages, EachIteratorShufflesAnew) {
  TestProgram program = After({"shuffle 1 6 1 3"});
  program.slots[1].step = StepState::Of("");
  const Ints first = All(program), second = All(program);
  EXPECT_NE(first, second);
  EXPECT_EQ(Sorted(first), Range(0, 6));
  EXPECT_EQ(Sorted(second), Range(0, 6));
}

TEST_F(Stages, ABookmarkWithARowInThePlaceOfAGroup) {
  const TestProgram program =
      After({"token_batches 1 6 error 1 0", "collate pad 1 -1 2"}, true);
  IteratorState state = Must(program.Start()->Save());
  std::string bytes;
  ASSERT_TRUE(absl::WebSafeBase64Unescape(state.bookmark, &bytes));
  // It ends with how many refs each of the two stages has had taken early.
  bytes.resize(bytes.size() - sizeof(uint32_t) - 2);
  bytes += {/*refs=*/1, /*row=*/0, /*refs=*/0};
  PutFixed(&bytes, Crc32c(bytes));
  state.bookmark = absl::WebSafeBase64Escape(bytes);
  EXPECT_TRUE(
      Fails(program.Restore(state.Encode()), Code::kFailedPrecondition));
}

TEST_F(Stages, AMalformedOneIsNamed) {
  for (const std::string stage :
       {"later", "slice 0 1", "slice 0 1 1 1", "slice 0 0 1", "items 5 0 0 0",
        "shuffle 2 4 1 3", "shuffle 0 4 1 3", "collate stack", "mix 1 2 1 1",
        "share 2 1 2 0 1 1 1", "filter 1 -1 0 4 1 0 1 0 1 -1 0"}) {
    EXPECT_TRUE(Fails(After({stage}).Create(), Code::kInvalidArgument,
                      "\"" + stage + "\""));
  }
}

}  // namespace
}  // namespace tfsnap
