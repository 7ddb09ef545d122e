#include "core/stream/step_times.h"

#include <utility>

#include "core/base/timing.h"

namespace tfsnap {
namespace {

thread_local StepTimes::Count* count_in_use = nullptr;

// Gives the time since the last call to the count in use, and returns that.
StepTimes::Count* CountFor(StepTimes::Count* next) {
  thread_local absl::Time since;
  const absl::Time now = timing::Now();
  if (count_in_use)
    count_in_use->nanoseconds += absl::ToInt64Nanoseconds(now - since);
  since = now;
  return std::exchange(count_in_use, next);
}

}  // namespace

void StepTimes::Scope::Enter(Count* count) {
  outer_ = CountFor(count_ = count);
}

void StepTimes::Scope::Leave() { CountFor(outer_); }

void StepTimes::NoteSetback(absl::string_view why) {
  if (count_in_use)
    std::atomic_store(&count_in_use->setback,
                      std::make_shared<const std::string>(why));
}

std::vector<int64_t> StepTimes::Nanoseconds() const {
  std::vector<int64_t> all;
  for (const Count& count : counts_) all.push_back(count.nanoseconds);
  return all;
}

std::vector<std::string> StepTimes::Setbacks() const {
  std::vector<std::string> all;
  for (const Count& count : counts_) {
    const auto setback = std::atomic_load(&count.setback);
    all.push_back(setback ? *setback : "");
  }
  return all;
}

}  // namespace tfsnap
