// Waits that Ctrl-C, cancellation and a timeout can all end.
#ifndef TFSNAP_CORE_BASE_WAITING_H_
#define TFSNAP_CORE_BASE_WAITING_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/time/time.h"
#include "core/base/interrupts.h"
#include "core/base/status.h"

namespace tfsnap {

struct WaitStatus {
  bool ready = false;
  int64_t progress = 0;  // Changes whenever the writer gets on.
  std::string reason = {};
  bool announce = false;  // Whether to log the reason at once.
  bool remote = false;    // Whether each poll costs requests.
};

// Calls `poll` until it is ready. `timeout` bounds the time without progress,
// not counting any for which the process is stopped.
absl::Status Wait(absl::Duration timeout, IsCancelled is_cancelled,
                  const std::function<absl::StatusOr<WaitStatus>()>& poll);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_WAITING_H_
