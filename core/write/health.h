// How a process has fared with one save, over all that save's writer jobs.
//
// The service gives a part to whoever asks first, which is a worker whose
// attempts fail or hang. So such a worker has to hold back by itself.
#ifndef TFSNAP_CORE_WRITE_HEALTH_H_
#define TFSNAP_CORE_WRITE_HEALTH_H_

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>

#include "core/base/timing.h"
#include "core/write/attempt.h"

namespace tfsnap {

// Thread-safe.
class Health {
 public:
  void Began(Attempt* attempt) {
    std::lock_guard lock(mu_);
    running_.push_back(attempt);
  }

  void Ended(Attempt* attempt, bool failed) {
    std::lock_guard lock(mu_);
    running_.remove(attempt);
    if (!failed) rest_ = timing::kFirstRest;
    // Attempts that fail together count once.
    if (!failed || timing::Now() < rests_until_) return;
    rests_until_ = timing::Now() + rest_;
    rest_ = std::min(2 * rest_, timing::kLongestRest);
  }

  // Whether a writer that was started at that time may take a task.
  bool MayTake(absl::Time started) {
    std::lock_guard lock(mu_);
    const absl::Time now = timing::Now();
    const auto is_stuck = [](Attempt* attempt) {
      return attempt->StuckFor() > timing::kStuck;
    };
    return now >= rests_until_ &&
           (now - started > timing::kFirstRest ||
            std::none_of(running_.begin(), running_.end(), is_stuck));
  }

 private:
  std::mutex mu_;
  std::list<Attempt*> running_;
  absl::Duration rest_ = timing::kFirstRest;
  absl::Time rests_until_ = absl::InfinitePast();
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_WRITE_HEALTH_H_
