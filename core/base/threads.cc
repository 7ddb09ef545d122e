#include "core/base/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>

namespace tfsnap {

Thread::Thread(const char* name, std::function<void()> run)
    : thread_([name, run = std::move(run)] {
        pthread_setname_np(pthread_self(), name);
        run();
      }) {}

ThreadPool::~ThreadPool() {
  {
    std::lock_guard lock(mu_);
    is_closing_ = true;
  }
  has_task_.notify_all();
  threads_.clear();
}

void ThreadPool::Schedule(std::function<void()> task) {
  {
    std::lock_guard lock(mu_);
    tasks_.push_back(std::move(task));
    if (tasks_.size() > idle_ && threads_.size() < most_threads_)
      threads_.emplace_back(name_, [this] { Work(); });
  }
  has_task_.notify_one();
}

void ThreadPool::Work() {
  for (std::unique_lock lock(mu_);; lock.lock()) {
    ++idle_;
    has_task_.wait(lock, [this] { return is_closing_ || !tasks_.empty(); });
    --idle_;
    if (tasks_.empty()) return;
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

absl::Status ParallelFor(size_t n,
                         const std::function<absl::Status(size_t)>& body,
                         size_t most_threads) {
  std::vector<absl::Status> results(n);
  std::atomic<size_t> next{0};
  const auto work = [&] {
    for (size_t i; (i = next++) < n;) {
      results[i] = body(i);
      if (absl::IsCancelled(results[i])) next = n;
    }
  };
  {
    std::deque<Thread> threads;
    while (threads.size() + 1 < std::min(n, most_threads))
      threads.emplace_back("tfsnap_io", work);
    work();
  }
  for (const absl::Status& result : results) TFSNAP_TRY(result);
  return absl::OkStatus();
}

}  // namespace tfsnap
