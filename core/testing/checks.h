// GoogleTest, and checks of errors for it.
#ifndef TFSNAP_CORE_TESTING_CHECKS_H_
#define TFSNAP_CORE_TESTING_CHECKS_H_

#include "absl/strings/match.h"
#include "core/testing/must.h"
#include "gtest/gtest.h"

namespace tfsnap {

using Code = absl::StatusCode;

// Whether `status` has this code, and `words` in its message.
inline testing::AssertionResult Fails(const absl::Status& status, Code code,
                                      absl::string_view words = "") {
  if (status.code() == code && absl::StrContains(status.message(), words))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it gives " << status.ToString();
}

template <typename T>
testing::AssertionResult Fails(const absl::StatusOr<T>& result, Code code,
                               absl::string_view words = "") {
  return Fails(result.status(), code, words);
}

}  // namespace tfsnap

#endif  // TFSNAP_CORE_TESTING_CHECKS_H_
