#include "core/stream/run.h"

#include <atomic>
#include <set>

#include "core/base/threads.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"
#include "core/testing/programs.h"
#include "core/testing/snapshots.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

constexpr char kElements[] = "elements 0 0 0 0", kItems[] = "items 0 0 0 0",
               kBatchOf7[] = "batch stack 7 0 0 1 8 0",
               kBufferShuffle[] = "shuffle 1 16 1 3";
const std::string kMap = std::string("map 1 0 1 ") + kFunction,
                  kFilter = std::string("filter 1 ") + kFunction;

class RunOn : public testing::TestWithParam<Medium> {
 protected:
  // `steps` come after those that read the ids.
  TestProgram Over(Lines steps, Lines stages) {
    const bool batches = !steps.empty() && steps.back().find("batch") == 0;
    steps.insert(steps.begin(), kIds);
    return {SourceOf({root_.path()}, steps, {Int64Column(Dims(batches, -1))}),
            stages};
  }
  void SaveRows(int64_t rows, Compression compression = Compression::kSnappy) {
    SaveNumbered(root_.path(), 0, rows, rows / 4, compression);
  }

  const ScratchFolder root_{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Each, RunOn,
                         testing::Values(Medium::kDisk, Medium::kStore));

// A run that is restored after each element gives what one unbroken run does.
void ExpectRestoreAtEveryStep(const TestProgram& program, const Ints& rows) {
  const Ints unbroken = Must(Drain(*program.Start()));
  EXPECT_EQ(Sorted(unbroken), rows);
  const auto run = program.Start();
  for (size_t given = 0;;) {
    const auto restored = Must(program.Restore(StateOf(*run)));
    ASSERT_EQ(Must(Drain(*restored)),
              Ints(unbroken.begin() + given, unbroken.end()));
    if (given == unbroken.size()) break;
    given += Must(Drain(*run, 1)).size();
  }
}

TEST_P(RunOn, GivesEveryRowOnceWhateverItsThreads) {
  SaveRows(1600, Compression::kGzip);
  for (TestProgram program : {Over({"shuffle 1 5"}, {kElements}),
                              Over({"shuffle 1 5", "batch 7 0"}, {kElements}),
                              Over({}, {kItems, kBufferShuffle, kBatchOf7})}) {
    const Ints threaded = Must(Drain(*program.Start()));
    EXPECT_EQ(Sorted(threaded), Range(0, 1600));
    program.ahead = 0;
    EXPECT_EQ(threaded, Must(Drain(*program.Start())));
  }
}

TEST_P(RunOn, AViewRestoresAtEveryStep) {
  SaveRows(60);
  ExpectRestoreAtEveryStep(Over({"shuffle 1 5", "batch 7 0"}, {kElements}),
                           Range(0, 60));
}

TEST_P(RunOn, BuffersRestoreAtEveryStep) {
  SaveRows(60);
  TestProgram program = Over({}, {kItems, kFilter, kBufferShuffle, kBatchOf7});
  program.function = [](int64_t id) { return id % 2; };
  ExpectRestoreAtEveryStep(program, Range(1, 60, 2));
  program.repeatable = false;  // Then each state has a bookmark of its own.
  ExpectRestoreAtEveryStep(program, Range(1, 60, 2));
}

TEST_P(RunOn, RefusesTheStateOfAnotherOrder) {
  SaveRows(20);
  const std::string state =
      StateOf(*Over({"shuffle 1 5"}, {kElements}).Start());
  EXPECT_TRUE(Fails(Over({"shuffle 1 6"}, {kElements}).Restore(state),
                    Code::kFailedPrecondition, "seed 5"));
}

TEST_P(RunOn, RefusesADamagedBookmark) {
  SaveRows(20);
  const TestProgram program = Over({}, {kItems, kBufferShuffle});
  IteratorState state = Must(program.Start()->Save());
  state.bookmark[0] = state.bookmark[0] == 'A' ? 'B' : 'A';
  EXPECT_TRUE(Fails(program.Restore(state.Encode()), Code::kInvalidArgument,
                    "bookmark"));
}

TEST_P(RunOn, SharesMakeUpEachBatch) {
  SaveRows(100);
  for (const TestProgram& whole :
       {Over({"shuffle 1 5", "batch 7 0"}, {kElements}),
        Over({}, {kItems, kBufferShuffle, kBatchOf7})}) {
    std::vector<std::shared_ptr<tfsnap::Run>> hosts;
    for (int host = 0; host < 3; ++host) {
      TestProgram share = whole;
      share.stages.push_back(absl::StrCat("share ", host, " 1 3 1 1 1 1"));
      hosts.push_back(share.Start());
    }
    const auto run = whole.Start();
    for (int batch = 0; batch < 16; ++batch) {  // The last is past the end.
      Ints rows;
      for (const auto& host : hosts) {
        const Ints share = Must(Drain(*host, 1));
        EXPECT_LE(share.size(), 3u);
        rows.insert(rows.end(), share.begin(), share.end());
      }
      EXPECT_EQ(Sorted(rows), Sorted(Must(Drain(*run, 1))));
    }
  }
}

TEST_P(RunOn, CallsAFunctionOnceForEachRowOnSeveralThreads) {
  SaveRows(200);
  std::mutex mu;
  std::set<std::thread::id> threads;
  Ints called;
  TestProgram program = Over({}, {kItems, kMap, "batch stack 20 0 0 1 8 0"});
  program.function = [&](int64_t id) {
    absl::SleepFor(absl::Microseconds(300));
    std::lock_guard lock(mu);
    threads.insert(std::this_thread::get_id());
    called.push_back(id);
    return 3 * id;
  };
  EXPECT_EQ(Must(Drain(*program.Start())), Range(0, 600, 3));
  EXPECT_EQ(Sorted(called), Range(0, 200));
  EXPECT_GT(threads.size(), 1u);
}

TEST_P(RunOn, AnErrorCostsItsElementAlone) {
  SaveRows(100);
  TestProgram program = Over({}, {kElements, kMap});
  program.function = [](int64_t id) -> absl::StatusOr<int64_t> {
    if (id == 50) return absl::InvalidArgumentError("a bad row");
    return id;
  };
  const auto run = program.Start();
  EXPECT_EQ(Must(Drain(*run, 50)), Range(0, 50));
  EXPECT_TRUE(Fails(NextOf(*run), Code::kInvalidArgument, "a bad row"));
  EXPECT_EQ(Must(Drain(*run)), Range(51, 100));
}

TEST_P(RunOn, AnErrorThatMayPassCostsNothing) {
  SaveRows(100);
  std::atomic<bool> is_down{true};
  TestProgram program = Over({}, {kElements, kMap});
  program.function = [&](int64_t id) -> absl::StatusOr<int64_t> {
    if (id == 50 && is_down) return Passing(absl::UnavailableError("busy"));
    return id;
  };
  const auto run = program.Start();
  EXPECT_EQ(Must(Drain(*run, 50)), Range(0, 50));
  EXPECT_TRUE(Fails(NextOf(*run), Code::kUnavailable));
  EXPECT_TRUE(Fails(NextOf(*run), Code::kUnavailable));
  is_down = false;
  EXPECT_EQ(Must(Drain(*run)), Range(50, 100));
}

TEST_P(RunOn, DroppingItMidEpochEndsItsCalls) {
  SaveRows(400);
  std::atomic<int> underway{0};
  TestProgram program = Over({"repeat -1"}, {kItems, kMap, kBatchOf7});
  program.function = [&](int64_t id) {
    ++underway;
    absl::SleepFor(absl::Microseconds(200));
    --underway;
    return id;
  };
  for (const int batches : {0, 1, 2, 3, 10, 30}) {
    EXPECT_EQ(Must(Drain(*program.Start(), batches)), Range(0, 7 * batches));
    EXPECT_EQ(underway, 0);
  }
}

TEST_P(RunOn, AnotherThreadMayTakeItsStateMeanwhile) {
  SaveRows(600);
  const auto run = Over({}, {kItems, kBufferShuffle, kBatchOf7}).Start();
  const Thread watcher("test", [&] {
    for (int64_t i = 0, before = 0; i < 100; ++i) {
      const int64_t examples = Must(run->Save()).examples;
      EXPECT_GE(examples, std::exchange(before, examples));
      EXPECT_TRUE(examples % 7 == 0 || examples == 600) << examples;
      absl::SleepFor(absl::Microseconds(200));
    }
  });
  EXPECT_EQ(Sorted(Must(Drain(*run))), Range(0, 600));
}

TEST_P(RunOn, FollowsASaveToItsEnd) {
  const auto run = Over({"batch 7 0"}, {kElements}).Start();
  const Thread saver("test", [&] { SaveNumbered(root_.path(), 0, 300, 15); });
  EXPECT_EQ(Must(Drain(*run)), Range(0, 300));
}

TEST_P(RunOn, CtrlCEndsAWaitForASaveAndCostsNothing) {
  TestSave save(root_.path());
  save.AddChunk(NumberedRows(0, 10));
  const auto run = Over({}, {kElements}).Start();
  EXPECT_EQ(Must(Drain(*run, 10)), Range(0, 10));
  PressCtrlC();
  EXPECT_TRUE(Fails(NextOf(*run), Code::kCancelled));
  save.AddChunk(NumberedRows(10, 20));
  save.Finish();
  EXPECT_EQ(Must(Drain(*run)), Range(10, 20));
}

TEST_P(RunOn, IgnoreErrorsPassesOverADamagedBlock) {
  SaveRows(40);
  FlipByte(root_ / "chunks/chunk_3_0_10", 20);
  EXPECT_TRUE(Fails(Drain(*Over({}, {kElements}).Start()), Code::kDataLoss,
                    "chunk_3_0_10"));
  EXPECT_EQ(
      Must(Drain(*Over({}, {kItems, "map 1 2 0", "ignore_errors 0"}).Start())),
      Range(0, 30));
}

TEST(RunInStore, AnOutageCostsNoRow) {
  const ScratchFolder root(Medium::kStore);
  SaveNumbered(root.path(), 0, 200, 50);
  for (const Lines& stages :
       {Lines{kElements}, Lines{kItems, "slice 0 1 -1"}}) {
    const auto run =
        TestProgram(SourceOf({root.path()}, {kIds}), stages).Start();
    std::optional<Outage> outage(root / "chunks/chunk_2");
    EXPECT_EQ(Must(Drain(*run, 100)), Range(0, 100));
    EXPECT_TRUE(Fails(NextOf(*run), Code::kUnavailable));
    outage.reset();
    EXPECT_EQ(Must(Drain(*run)), Range(100, 200));
  }
}

}  // namespace
}  // namespace tfsnap
