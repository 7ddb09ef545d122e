// Threads for work that mostly waits on a file system.
#ifndef TFSNAP_KERNELS_COMMON_IO_THREADS_H_
#define TFSNAP_KERNELS_COMMON_IO_THREADS_H_

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "kernels/format/status.h"
#include "tensorflow/core/platform/env.h"

namespace tfsnap {

constexpr int kIoThreads = 32;

// Runs body(0) to body(n - 1), on up to kIoThreads threads of its own, and
// returns the first error by position.
inline absl::Status ParallelFor(
    size_t n, const std::function<absl::Status(size_t)>& body) {
  std::vector<absl::Status> results(n);
  std::atomic<size_t> next{0};
  const auto work = [&] {
    for (size_t i; (i = next++) < n;) {
      results[i] = body(i);
      if (absl::IsCancelled(results[i])) next = n;
    }
  };
  {
    std::vector<std::unique_ptr<tensorflow::Thread>> threads;
    while (threads.size() + 1 < std::min<size_t>(n, kIoThreads)) {
      threads.emplace_back(
          tensorflow::Env::Default()->StartThread({}, "tfsnap_io", work));
    }
    work();
  }
  for (const absl::Status& result : results) TFSNAP_TRY(result);
  return absl::OkStatus();
}

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_COMMON_IO_THREADS_H_
