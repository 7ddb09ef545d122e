// Lets Ctrl-C end the wait of the thread that it is meant for, and no other.
#ifndef TFSNAP_CORE_BASE_INTERRUPTS_H_
#define TFSNAP_CORE_BASE_INTERRUPTS_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace tfsnap {

// Whether the caller no longer wants what it is waiting for.
using IsCancelled = absl::FunctionRef<bool()>;
inline bool NeverCancelled() { return false; }

// The host's way to tell that a signal is to end this thread's wait.
class SignalWatch {
 public:
  virtual ~SignalWatch() = default;
  // It may run Python's handlers, which may call the core again.
  virtual bool EndsWait() = 0;
};

// A thread has one while it waits, and calls Check now and then.
class CtrlC {
 public:
  CtrlC();

  // Cancelled if the signal has come and is to end the wait, or if the thread's
  // CancelScope is over.
  absl::Status Check();

 private:
  const std::unique_ptr<SignalWatch> watch_;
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
class CancelScope {
 public:
  explicit CancelScope(std::function<bool()> is_unwanted);
  ~CancelScope();
  CancelScope(const CancelScope&) = delete;

  // Cancelled if this thread has one, and it is over.
  static absl::Status Check();
  static void End();
  // Whether this thread has one. At the start of a call, that means that a
  // signal's handler has made the call from within a wait.
  static bool IsUnderway();

 private:
  const std::function<bool()> is_unwanted_;
  CancelScope* const outer_;
  bool ended_ = false;
};

// Calls `wait_for` until it gives true, or Ctrl-C comes, or the CancelScope is
// over.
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

#endif  // TFSNAP_CORE_BASE_INTERRUPTS_H_
