#include "core/write/attempt.h"

#include "core/base/files.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"
#include "core/testing/snapshots.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

class Attempts : public testing::Test {
 protected:
  // The last receipt of an attempt at the part after `committed`.
  Receipt Try(const Ints& ids, const Commit& committed = {},
              std::optional<int64_t> input = {}) {
    Receipt last;
    Staging staging{folder_.path(), Compression::kNone,
                    [&](const Receipt& receipt) { last = receipt; },
                    timing::Now()};
    Attempt attempt({7, 0, 0, committed.elements, committed.content_hash},
                    &staging);
    EncodedElement element;
    absl::Status status;
    for (size_t i = 0; i < ids.size() && status.ok(); ++i) {
      Must(element.Encode(NumberedRow(ids[i])));
      status = attempt.Add(element, input, /*compares_values=*/false);
    }
    if (status.ok()) status = attempt.Finish(/*source_ended=*/false);
    if (!status.ok()) attempt.Fail(status, /*of_host=*/false);
    return last;
  }

  const ScratchFolder folder_{Medium::kStore};
};

TEST_F(Attempts, AReplayWritesOnlyWhatIsNotCommitted) {
  const Commit committed = Try(Range(0, 4)).commit;
  const Receipt rest = Try(Range(0, 10), committed);
  EXPECT_EQ(rest.kind, Receipt::kStaged);
  EXPECT_EQ(rest.first, 4);
  EXPECT_EQ(rest.hash_before, committed.content_hash);
  EXPECT_EQ(rest.commit.part, 7u);
  EXPECT_EQ(rest.commit.flags, Commit::kEndsPart);
  EXPECT_EQ(rest.commit.content_hash, Try(Range(0, 10)).commit.content_hash);
  EXPECT_EQ(Must(ReadFile(folder_ / rest.text + ".data")),
            RecordsOf(NumberedRows(4, 10)));
}

TEST_F(Attempts, AReplayInAnotherOrder) {
  EXPECT_EQ(Try({1, 0, 2}, Try({0, 1}).commit).kind, Receipt::kReplayDiffers);
}

TEST_F(Attempts, AReplayThatEndsEarly) {
  EXPECT_EQ(Try({0}, Try({0, 1}).commit).kind, Receipt::kReplayDiffers);
}

TEST_F(Attempts, AReplayOfAFunctionNeedsOnlyTheSameInputs) {
  const Commit committed = Try({0, 1}, {}, /*input=*/5).commit;
  EXPECT_EQ(Try({8, 9}, committed, 5).kind, Receipt::kStaged);
  EXPECT_EQ(Try({0, 1}, committed, 6).kind, Receipt::kReplayDiffers);
}

}  // namespace
}  // namespace tfsnap
