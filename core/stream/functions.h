// The user's functions of one iterator. The host says how they are called.
#ifndef TFSNAP_CORE_STREAM_FUNCTIONS_H_
#define TFSNAP_CORE_STREAM_FUNCTIONS_H_

#include <functional>
#include <memory>
#include <mutex>

#include "core/base/function.h"
#include "core/base/threads.h"

namespace tfsnap {

class Functions {
 public:
  // It has `count` functions, and `most_threads` to call each on.
  Functions(int count, int most_threads)
      : count_(count), most_threads_(most_threads) {}
  virtual ~Functions() = default;

  int size() const { return count_; }
  int most_threads() const { return most_threads_; }

  // Null after an error. `side_by_side` says that several threads will call it.
  std::shared_ptr<Function> Get(int number, Arrays captured, bool side_by_side);
  // The first error of Get.
  const absl::Status& status() const { return status_; }

  ThreadPool& pool() { return pool_; }

  // Gives a dataset's next element, or no arrays at its end.
  using Iterator = std::function<absl::StatusOr<Arrays>()>;
  // For a dataset that one of the functions has returned. Thread-safe.
  virtual absl::StatusOr<Iterator> Iterate(const Array& /*dataset*/) {
    return InvalidArgument("This host has no datasets of its own.");
  }

  // Makes the calls fail soon that do not end with their thread's CancelScope.
  virtual void Cancel() {}

 private:
  virtual absl::StatusOr<std::shared_ptr<Function>> Instantiate(
      int number, Arrays captured, bool side_by_side) = 0;

  const int count_, most_threads_;
  absl::Status status_;
  // Not a pool of the host's, since a call may wait for work that it gives
  // that.
  ThreadPool pool_{"tfsnap_map", static_cast<size_t>(most_threads_ - 1)};
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_FUNCTIONS_H_
