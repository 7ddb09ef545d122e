#include "kernels/common/waiting.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "kernels/common/timing.h"
#include "tensorflow/core/platform/logging.h"

namespace tfsnap {
namespace {

constexpr absl::Duration kLogEvery = absl::Seconds(60);

}  // namespace

absl::Status Wait(absl::Duration timeout,
                  tensorflow::CancellationManager* cancellation,
                  const std::function<absl::StatusOr<WaitStatus>()>& poll) {
  TFSNAP_ASSIGN(WaitStatus status, poll());
  if (status.ready) return absl::OkStatus();
  const CtrlC ctrl_c;
  const absl::Time start = absl::Now();
  absl::Time progressed = start;
  absl::Time next_log = status.announce ? start : start + timing::kFirstLog;
  for (absl::Time now = start; !status.ready; now = absl::Now()) {
    if (now - progressed >= timeout) {
      return absl::DeadlineExceededError(absl::StrCat(
          "No progress for ", absl::FormatDuration(timeout), " while waiting ",
          status.reason, ". Check the path and the save, or raise `timeout`."));
    }
    if (now >= next_log) {
      LOG(WARNING) << "tfsnap is waiting " << status.reason << ".";
      next_log = now + kLogEvery;
    }
    absl::SleepFor(std::clamp((now - start) / 8, absl::Milliseconds(5),
                              absl::Milliseconds(200)));
    TFSNAP_TRY(ctrl_c.Check());
    if (cancellation && cancellation->IsCancelled()) {
      return absl::CancelledError("The wait for a snapshot was cancelled.");
    }
    const int64_t before = status.progress;
    TFSNAP_ASSIGN(status, poll());
    if (status.progress != before) progressed = absl::Now();
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
