#include "kernels/stream/stage.h"

#include "absl/strings/cord.h"

namespace tfsnap {
namespace {

constexpr char kReadingPayload[] = "tfsnap/reading";

}  // namespace

absl::Status FromReading(absl::Status status) {
  if (!status.ok() && !IsBadData(status))
    status.SetPayload(kReadingPayload, absl::Cord());
  return status;
}

bool MayPass(const absl::Status& status) {
  return absl::IsCancelled(status) || status.GetPayload(kReadingPayload);
}

Got StreamContext::Fail(absl::Status status) {
  error = std::move(status);
  return MayPass(error) ? Got::kFailed : Got::kLost;
}

}  // namespace tfsnap
