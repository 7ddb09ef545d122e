// How long each stage of a run has worked, for `explain`.
#ifndef TFSNAP_CORE_STREAM_STEP_TIMES_H_
#define TFSNAP_CORE_STREAM_STEP_TIMES_H_

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace tfsnap {

// Thread-safe.
class StepTimes {
 public:
  // With no stages it counts nothing.
  explicit StepTimes(size_t stages) : counts_(stages) {}

  struct Count {
    std::atomic<int64_t> nanoseconds{0};
    std::shared_ptr<const std::string>
        setback;  // Only for atomic loads and stores.
  };

  // Counts this thread's time for a stage while it lives, but for the time of
  // the scopes within it.
  class Scope {
   public:
    Scope(StepTimes& times, size_t stage) {
      if (stage < times.counts_.size()) Enter(&times.counts_[stage]);
    }
    ~Scope() {
      if (count_) Leave();
    }
    Scope(const Scope&) = delete;

   private:
    void Enter(Count* count);
    void Leave();

    Count *count_ = nullptr, *outer_ = nullptr;
  };

  // Says why the stage of this thread's scope, if any, has had to take a slower
  // way.
  static void NoteSetback(absl::string_view why);

  // For each stage. A setback is the latest, or empty.
  std::vector<int64_t> Nanoseconds() const;
  std::vector<std::string> Setbacks() const;

 private:
  std::vector<Count> counts_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_STEP_TIMES_H_
