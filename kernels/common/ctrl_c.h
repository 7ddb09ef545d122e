// Lets Ctrl-C end the op that Python's main thread is waiting for, and no
// other.
#ifndef TFSNAP_KERNELS_COMMON_CTRL_C_H_
#define TFSNAP_KERNELS_COMMON_CTRL_C_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace tfsnap {

// Python runs its signal handlers only between ops. While one of these exists,
// a handler in front of Python's lets a kernel see the signal.
class CtrlC {
 public:
  CtrlC();
  ~CtrlC();
  CtrlC(const CtrlC&) = delete;

  // Cancelled if the signal has come and is to end the op, or if the thread's
  // Errand is over. On the main thread this runs Python's handlers, which may
  // call other ops.
  absl::Status Check();

 private:
  enum Thread { kBackground, kMain, kOfTensorFlow };
  static Thread ThisThread();

  const Thread thread_;
  uint64_t seen_;
};

// While one is set, Ctrl-C leaves the waits of this thread alone.
class InBackground {
 public:
  explicit InBackground(bool set = true);
  ~InBackground();
  InBackground(const InBackground&) = delete;

 private:
  const bool before_;
};

// Work of this thread with several waits in it, such as the reads of a batch.
// Once Ctrl-C has ended one of them, or `is_unwanted` holds, they all end.
class Errand {
 public:
  explicit Errand(std::function<bool()> is_unwanted);
  ~Errand();
  Errand(const Errand&) = delete;

  // Cancelled if this thread has one, and it is over.
  static absl::Status Check();
  static void End();
  // Whether this thread has one. At the start of an op, that means that a
  // signal's handler has called the op from within a wait.
  static bool IsUnderway();

 private:
  const std::function<bool()> is_unwanted_;
  Errand* const outer_;
  bool ended_ = false;
};

// Calls `wait_for` until it gives true, or Ctrl-C comes, or the Errand is over.
absl::Status WaitInSteps(
    absl::FunctionRef<bool(std::chrono::milliseconds)> wait_for);
// The same, for a lock whose holder may be waiting for a store.
template <typename Mutex>
absl::StatusOr<std::unique_lock<Mutex>> LockInSteps(Mutex& mutex) {
  std::unique_lock lock(mutex, std::defer_lock);
  const absl::Status status = WaitInSteps(
      [&](auto step) { return lock.try_lock() || lock.try_lock_for(step); });
  if (!status.ok()) return status;
  return lock;
}

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_COMMON_CTRL_C_H_
