#include "core/base/waiting.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "core/base/log.h"
#include "core/base/timing.h"

namespace tfsnap {
namespace {

constexpr absl::Duration kLogEvery = absl::Seconds(60);
constexpr absl::Duration kShortestPause = absl::Milliseconds(5),
                         kLongestPause = absl::Milliseconds(200);
constexpr absl::Duration kLongestSleep = absl::Milliseconds(100);

}  // namespace

absl::Status Wait(absl::Duration timeout, IsCancelled is_cancelled,
                  const std::function<absl::StatusOr<WaitStatus>()>& poll) {
  TFSNAP_ASSIGN(WaitStatus status, poll());
  if (status.ready) return absl::OkStatus();
  CtrlC ctrl_c;
  absl::Duration waited, progressed;
  absl::Duration next_log = status.announce ? waited : timing::kFirstLog;
  while (!status.ready) {
    if (waited - progressed >= timeout) {
      return absl::DeadlineExceededError(absl::StrCat(
          "No progress for ", absl::FormatDuration(timeout), " while waiting ",
          status.reason, ". Check the path and the save, or raise `timeout`."));
    }
    if (waited >= next_log) {
      Log(Severity::kWarning) << "tfsnap is waiting " << status.reason << ".";
      next_log = waited + kLogEvery;
    }
    const absl::Duration pause =
        (status.remote ? 10 : 1) * std::clamp(waited / (status.remote ? 40 : 8),
                                              kShortestPause, kLongestPause);
    for (absl::Duration left = std::min(pause, timeout - (waited - progressed));
         left > absl::ZeroDuration(); left -= kLongestSleep) {
      const absl::Duration sleep = std::min(left, kLongestSleep);
      absl::SleepFor(sleep);
      waited += sleep;
      TFSNAP_TRY(ctrl_c.Check());
      if (is_cancelled()) {
        return absl::CancelledError("The wait for a snapshot was cancelled.");
      }
    }
    const int64_t before = status.progress;
    const absl::Time polled = timing::Now();
    TFSNAP_ASSIGN(status, poll());
    waited += timing::Now() - polled;
    if (status.progress != before) progressed = waited;
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
