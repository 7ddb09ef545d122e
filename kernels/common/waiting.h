// Waits that Ctrl-C, cancellation and a timeout can all end.
#ifndef TFSNAP_KERNELS_COMMON_WAITING_H_
#define TFSNAP_KERNELS_COMMON_WAITING_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/time/time.h"
#include "kernels/common/ctrl_c.h"
#include "kernels/format/status.h"
#include "tensorflow/core/framework/cancellation.h"

namespace tfsnap {

struct WaitStatus {
  bool ready = false;
  int64_t progress = 0;  // Changes whenever the writer gets on.
  std::string reason;
  bool announce = false;  // Whether to log the reason at once.
  bool remote = false;    // Whether each poll costs requests.
};

// Calls `poll` until it is ready. `timeout` bounds the time without progress,
// not counting any for which the process is stopped.
absl::Status Wait(absl::Duration timeout,
                  tensorflow::CancellationManager* cancellation,
                  const std::function<absl::StatusOr<WaitStatus>()>& poll);

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_COMMON_WAITING_H_
