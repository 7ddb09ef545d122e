#include "core/base/work_sharing.h"

#include <algorithm>

#include "core/base/interrupts.h"
#include "core/base/timing.h"

namespace tfsnap {
namespace {

// Less work than this is not worth waking other threads.
constexpr int64_t kSharedWorkNanoseconds = 2'000'000;

void ForEachOn(ThreadPool& pool, int64_t count, int threads,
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
  for (int64_t i = 1; i < std::min<int64_t>(count, threads); ++i) {
    pool.Schedule([progress, work] {
      const InBackground background;
      const CancelScope scope([&] { return progress->is_unwanted.load(); });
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

}  // namespace

void WorkSharing::Run(int64_t count, int threads, int64_t longest,
                      ThreadPool& pool, const Body& body) {
  const int64_t each = nanoseconds_.load(std::memory_order_relaxed);
  threads = each < 0 || each * count > kSharedWorkNanoseconds
                ? std::min<size_t>(threads, pool.most_threads() + 1)
                : 1;
  // Each thread has several runs, so that they all end at about the same time.
  const int64_t size =
      std::clamp<int64_t>(count / (threads > 1 ? 4 * threads : 1), 1, longest);
  const int64_t runs = (count + size - 1) / size;
  ForEachOn(pool, runs, threads, [&](int64_t run) {
    const int64_t begin = run * size, end = std::min(begin + size, count);
    if (end < count) return body(begin, end);
    const absl::Time start = timing::Now();
    body(begin, end);
    nanoseconds_ =
        absl::ToInt64Nanoseconds(timing::Now() - start) / (end - begin);
  });
}

}  // namespace tfsnap
