#include "core/sources/replaced.h"

#include "absl/strings/escaping.h"
#include "core/base/files.h"
#include "core/format/manifest.h"

namespace tfsnap {
namespace {

absl::Status WasReplaced(const std::string& root) {
  return FailedPrecondition("The snapshot at ", root,
                            " was deleted or replaced after this dataset was "
                            "loaded. Load it again.");
}

}  // namespace

absl::Status CheckNotReplaced(const std::string& root,
                              absl::string_view identity) {
  const auto plan = ReadFile(root + "/tfsnap/plan");
  if (!plan.ok()) return absl::OkStatus();
  const auto header = ParsePlan(*plan);
  return header.ok() && absl::BytesToHexString(header->identity) != identity
             ? WasReplaced(root)
             : absl::OkStatus();
}

absl::Status UnlessReplaced(const std::string& root, absl::string_view identity,
                            const absl::Status& status) {
  if (!absl::IsDataLoss(status)) return status;
  // In the order of an overwrite, so that it is seen at whichever step it is.
  if (HasFile(root + "/tfsnap/deleter").value_or(false) ||
      !HasFile(root + "/tfsnap/plan").value_or(true)) {
    return WasReplaced(root);
  }
  TFSNAP_TRY(CheckNotReplaced(root, identity));
  return status;
}

}  // namespace tfsnap
