// Threads, for work that waits on a file system and for work that computes.
#ifndef TFSNAP_CORE_BASE_THREADS_H_
#define TFSNAP_CORE_BASE_THREADS_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/base/status.h"

namespace tfsnap {

// Runs a function, and waits for its end when it is destroyed.
class Thread {
 public:
  // `name` shows in debuggers, and has at most 15 characters.
  Thread(const char* name, std::function<void()> run);
  ~Thread() { thread_.join(); }

 private:
  std::thread thread_;
};

// Starts tasks in the order in which they are given, and makes a thread only
// when all that it has are busy. It does all its tasks before it is destroyed.
class ThreadPool {
 public:
  ThreadPool(const char* name, size_t most_threads)
      : name_(name), most_threads_(most_threads) {}
  ~ThreadPool();

  size_t most_threads() const { return most_threads_; }
  void Schedule(std::function<void()> task);

 private:
  void Work();

  const char* const name_;
  const size_t most_threads_;
  std::mutex mu_;  // Guards all below.
  std::condition_variable has_task_;
  std::deque<std::function<void()>> tasks_;
  size_t idle_ = 0;
  bool is_closing_ = false;
  std::deque<Thread> threads_;
};

constexpr int kIoThreads = 32;

// Runs body(0) to body(n - 1), on this thread and others of its own, and
// returns the first error by position.
absl::Status ParallelFor(size_t n,
                         const std::function<absl::Status(size_t)>& body,
                         size_t most_threads = kIoThreads);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_THREADS_H_
