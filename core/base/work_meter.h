// Tells a thread or a process that computes from one that waits.
#ifndef TFSNAP_CORE_BASE_WORK_METER_H_
#define TFSNAP_CORE_BASE_WORK_METER_H_

#include <time.h>

#include <utility>

#include "core/base/timing.h"

namespace tfsnap {

// A wait that polls uses the processor too, and that adds up without bound. So
// what counts is the share of the time, and not the sum. Not thread-safe.
class WorkMeter {
 public:
  // `clock` counts the processor time of the thread or the process.
  explicit WorkMeter(clockid_t clock) : clock_(clock), used_(Used()) {}

  // Whether a period has ended since the last call, with work in it.
  bool HasWorked() {
    const absl::Time now = timing::Now();
    if (now - began_ < kPeriod) return false;
    const absl::Duration passed = now - std::exchange(began_, now);
    const absl::Duration before = std::exchange(used_, Used());
    return used_ - before >= passed * kLeastShare;
  }

 private:
  // Several of these fit in the time after which an attempt counts as stuck.
  static inline const absl::Duration kPeriod = timing::Scaled(2);
  // More than polling takes, and less than a busy host leaves to a thread.
  static constexpr double kLeastShare = 0.02;

  absl::Duration Used() const {
    timespec time{};
    clock_gettime(clock_, &time);
    return absl::DurationFromTimespec(time);
  }

  const clockid_t clock_;
  absl::Duration used_;
  absl::Time began_ = timing::Now();
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_WORK_METER_H_
