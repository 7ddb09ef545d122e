// Tells a snapshot that was overwritten from one that is damaged.
#ifndef TFSNAP_CORE_SOURCES_REPLACED_H_
#define TFSNAP_CORE_SOURCES_REPLACED_H_

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace tfsnap {

// Fails if `root` has a plan with another identity than this, which is in hex.
absl::Status CheckNotReplaced(const std::string& root,
                              absl::string_view identity);

// Returns `status`, unless that reports damage which an overwrite explains.
absl::Status UnlessReplaced(const std::string& root, absl::string_view identity,
                            const absl::Status& status);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_SOURCES_REPLACED_H_
