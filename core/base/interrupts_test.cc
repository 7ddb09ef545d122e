#include "core/base/interrupts.h"

#include <future>

#include "core/base/threads.h"
#include "core/testing/checks.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

TEST(CtrlC, EndsOneWait) {
  PressCtrlC();
  EXPECT_TRUE(Fails(WaitInSteps([](auto) { return false; }), Code::kCancelled));
  EXPECT_TRUE(CtrlC().Check().ok());
}

TEST(CtrlC, LeavesTheBackgroundAlone) {
  PressCtrlC();
  {
    const InBackground background;
    EXPECT_TRUE(CtrlC().Check().ok());
  }
  EXPECT_TRUE(Fails(CtrlC().Check(), Code::kCancelled));
}

TEST(CancelScope, EndsAllItsWaitsAfterOneCtrlC) {
  {
    const CancelScope scope(NeverCancelled);
    PressCtrlC();
    EXPECT_TRUE(Fails(CtrlC().Check(), Code::kCancelled));
    EXPECT_TRUE(
        Fails(WaitInSteps([](auto) { return true; }), Code::kCancelled));
  }
  EXPECT_TRUE(CancelScope::Check().ok());
}

TEST(CancelScope, HidesAnOuterOneWhileItLasts) {
  const CancelScope unwanted([] { return true; });
  {
    const CancelScope inner(NeverCancelled);
    EXPECT_TRUE(CancelScope::Check().ok());
  }
  EXPECT_TRUE(Fails(CancelScope::Check(), Code::kCancelled));
}

TEST(CancelScope, BelongsToOneThread) {
  const CancelScope unwanted([] { return true; });
  EXPECT_TRUE(CancelScope::IsUnderway());
  const Thread other("test", [] { EXPECT_FALSE(CancelScope::IsUnderway()); });
}

TEST(LockInSteps, WaitsForTheHolderUnlessCtrlCComes) {
  std::timed_mutex mu;
  std::promise<void> held, interrupted;
  int guarded = 0;
  const Thread holder("test", [&] {
    std::lock_guard lock(mu);
    held.set_value();
    interrupted.get_future().wait();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    guarded = 1;
  });
  held.get_future().wait();
  PressCtrlC();
  EXPECT_TRUE(Fails(LockInSteps(mu), Code::kCancelled));
  interrupted.set_value();
  const auto lock = Must(LockInSteps(mu));
  EXPECT_EQ(guarded, 1);
}

}  // namespace
}  // namespace tfsnap
