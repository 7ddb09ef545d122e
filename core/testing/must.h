// For the steps that set a test up, whose failure leaves nothing to test.
#ifndef TFSNAP_CORE_TESTING_MUST_H_
#define TFSNAP_CORE_TESTING_MUST_H_

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/status/statusor.h"

namespace tfsnap {

// Ends the process unless `status` is OK.
inline void Must(const absl::Status& status,
                 const char* file = __builtin_FILE(),
                 int line = __builtin_LINE()) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s:%d: %s\n", file, line, status.ToString().c_str());
  std::abort();
}

template <typename T>
T Must(absl::StatusOr<T> result, const char* file = __builtin_FILE(),
       int line = __builtin_LINE()) {
  Must(result.status(), file, line);
  return *std::move(result);
}

}  // namespace tfsnap

#endif  // TFSNAP_CORE_TESTING_MUST_H_
