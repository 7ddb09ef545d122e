#include "core/base/waiting.h"

#include "core/testing/checks.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

absl::StatusOr<WaitStatus> NeverReady() {
  return WaitStatus{false, 0, "for a test"};
}

TEST(Wait, TimesOutWithItsReason) {
  EXPECT_TRUE(Fails(Wait(absl::Milliseconds(10), NeverCancelled, NeverReady),
                    Code::kDeadlineExceeded, "for a test"));
}

TEST(Wait, OutlastsItsTimeoutWhileThereIsProgress) {
  int polls = 0;
  Must(Wait(absl::Milliseconds(1), NeverCancelled, [&] {
    ++polls;
    return WaitStatus{polls == 10, polls};
  }));
  EXPECT_EQ(polls, 10);
}

TEST(Wait, EndsWhenItIsCancelled) {
  EXPECT_TRUE(Fails(Wait(
                        absl::Seconds(5), [] { return true; }, NeverReady),
                    Code::kCancelled));
}

TEST(Wait, EndsWithCtrlC) {
  PressCtrlC();
  EXPECT_TRUE(Fails(Wait(absl::Seconds(5), NeverCancelled, NeverReady),
                    Code::kCancelled, "Ctrl-C"));
}

}  // namespace
}  // namespace tfsnap
