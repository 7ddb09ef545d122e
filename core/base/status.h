// Errors, and macros that return them early.
#ifndef TFSNAP_CORE_BASE_STATUS_H_
#define TFSNAP_CORE_BASE_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define TFSNAP_TRY(...)                      \
  do {                                       \
    absl::Status try_status = (__VA_ARGS__); \
    if (!try_status.ok()) return try_status; \
  } while (false)

#define TFSNAP_JOIN_INNER(a, b) a##b
#define TFSNAP_JOIN(a, b) TFSNAP_JOIN_INNER(a, b)
#define TFSNAP_ASSIGN_INNER(result, target, ...) \
  auto result = (__VA_ARGS__);                   \
  if (!result.ok()) return result.status();      \
  target = *std::move(result)
#define TFSNAP_ASSIGN(target, ...) \
  TFSNAP_ASSIGN_INNER(TFSNAP_JOIN(assigned_, __LINE__), target, __VA_ARGS__)

namespace tfsnap {

template <typename... Parts>
absl::Status DataLoss(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status InvalidArgument(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status FailedPrecondition(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

// An error *may pass* if computing the same elements again may work. It costs
// no element.
inline constexpr char kPassingPayload[] = "tfsnap/passing";
inline absl::Status Passing(absl::Status error) {
  error.SetPayload(kPassingPayload, absl::Cord());
  return error;
}
inline bool MayPass(const absl::Status& status) {
  return absl::IsCancelled(status) || status.GetPayload(kPassingPayload);
}

// Whether a read would fail in the same way if it were tried again.
inline bool IsBadData(const absl::Status& status) {
  return absl::IsDataLoss(status) || absl::IsInvalidArgument(status);
}

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_STATUS_H_
