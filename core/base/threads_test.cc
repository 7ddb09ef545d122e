#include "core/base/threads.h"

#include <atomic>
#include <future>
#include <set>

#include "absl/strings/str_cat.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

TEST(Thread, HasRunByTheTimeItIsDestroyed) {
  int runs = 0;
  {
    const Thread thread("test", [&] { ++runs; });
  }
  EXPECT_EQ(runs, 1);
}

TEST(ThreadPool, WithOneThreadDoesAllItsTasksInOrder) {
  Ints done;
  {
    ThreadPool pool("test", 1);
    for (int i = 0; i < 100; ++i) pool.Schedule([&, i] { done.push_back(i); });
  }
  EXPECT_EQ(done, Range(0, 100));
}

TEST(ThreadPool, UsesAsManyThreadsAsItMayAndNoMore) {
  std::mutex mu;
  std::condition_variable arrived;
  std::set<std::thread::id> threads;
  {
    ThreadPool pool("test", 3);
    for (int i = 0; i < 20; ++i) {
      pool.Schedule([&] {
        std::unique_lock lock(mu);
        threads.insert(std::this_thread::get_id());
        arrived.notify_all();
        arrived.wait_for(lock, std::chrono::seconds(1),
                         [&] { return threads.size() >= 3; });
      });
    }
  }
  EXPECT_EQ(threads.size(), 3u);
}

TEST(ThreadPool, TakesTasksFromSeveralThreads) {
  std::atomic<int> sum{0};
  {
    ThreadPool pool("test", 4);
    Must(ParallelFor(100, [&](size_t i) {
      pool.Schedule([&, i] { sum += i; });
      return absl::OkStatus();
    }));
  }
  EXPECT_EQ(sum, 4950);
}

TEST(ParallelFor, RunsEachNumberOnce) {
  Ints runs(500);
  Must(ParallelFor(runs.size(), [&](size_t i) {
    ++runs[i];
    return absl::OkStatus();
  }));
  EXPECT_EQ(runs, Ints(500, 1));
}

TEST(ParallelFor, GivesTheFirstErrorByPosition) {
  const absl::Status status = ParallelFor(100, [](size_t i) {
    return i < 40 ? absl::OkStatus() : absl::AbortedError(absl::StrCat(i));
  });
  EXPECT_EQ(status, absl::AbortedError("40"));
}

}  // namespace
}  // namespace tfsnap
