// Lets Ctrl-C end the op that Python's main thread is waiting for, and no
// other.
#ifndef TFSNAP_KERNELS_COMMON_CTRL_C_H_
#define TFSNAP_KERNELS_COMMON_CTRL_C_H_

#include <cstdint>

#include "absl/status/status.h"

namespace tfsnap {

// Python runs its signal handlers only between ops. While one of these exists,
// a handler in front of Python's lets a kernel see the signal.
class CtrlC {
 public:
  CtrlC();
  ~CtrlC();
  CtrlC(const CtrlC&) = delete;

  // Cancelled if the signal has come since this was made, and is to end the op.
  // On the main thread this runs Python's handler, which may call other ops.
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

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_COMMON_CTRL_C_H_
