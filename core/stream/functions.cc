#include "core/stream/functions.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>

#include "core/base/interrupts.h"

namespace tfsnap {

std::shared_ptr<Function> Functions::Get(int number, Arrays captured,
                                         bool side_by_side) {
  auto function = Instantiate(number, std::move(captured), side_by_side);
  status_.Update(function.status());
  return function.ok() ? *std::move(function) : nullptr;
}

void Functions::ForEach(int64_t count, int threads,
                        const std::function<void(int64_t)>& body) {
  // A helper may start only after the work is done, and must then find nothing.
  struct Progress {
    std::atomic<int64_t> next{0};
    std::atomic<bool> is_unwanted{false};
    std::mutex mu;
    std::condition_variable all_done;
    int64_t done = 0;
  };
  const auto progress = std::make_shared<Progress>();
  const auto work = [progress, count, &body] {
    int64_t done = 0;
    for (int64_t i; (i = progress->next++) < count; ++done) body(i);
    std::lock_guard lock(progress->mu);
    if ((progress->done += done) == count) progress->all_done.notify_all();
  };
  for (int64_t i = 1; i < std::min<int64_t>({count, threads, most_threads_});
       ++i) {
    pool_.Schedule([progress, work] {
      const InBackground background;
      const Errand errand([&] { return progress->is_unwanted.load(); });
      work();
    });
  }
  work();
  const auto is_done = [&] { return progress->done == count; };
  progress->is_unwanted =
      !WaitInSteps([&](auto step) {
         std::unique_lock lock(progress->mu);
         return progress->all_done.wait_for(lock, step, is_done);
       }).ok();
  std::unique_lock lock(progress->mu);
  progress->all_done.wait(lock, is_done);
}

}  // namespace tfsnap
