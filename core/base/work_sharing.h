// Spreads a loop over threads, if it has lately taken long enough to be worth
// that.
#ifndef TFSNAP_CORE_BASE_WORK_SHARING_H_
#define TFSNAP_CORE_BASE_WORK_SHARING_H_

#include <atomic>
#include <functional>

#include "core/base/threads.h"

namespace tfsnap {

// One for each loop. Thread-safe.
class WorkSharing {
 public:
  using Body = std::function<void(int64_t begin, int64_t end)>;

  // Calls `body` for runs of at most `longest` numbers, which cover those below
  // `count`. It uses this thread and some of the pool's, up to `threads` in
  // all. They share the caller's CancelScope.
  void Run(int64_t count, int threads, int64_t longest, ThreadPool& pool,
           const Body& body);

 private:
  std::atomic<int64_t> nanoseconds_{
      -1};  // For one number; -1 until it is known.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_WORK_SHARING_H_
