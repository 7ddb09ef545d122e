// The wrapping of every metadata file, in this and every later version:
//
//   "TFSNAP" | 2 letters for the kind | u32 version | payload | u32 CRC-32
//
// The checksum is zlib's, which Python's standard library also has.
#ifndef TFSNAP_CORE_FORMAT_ENVELOPE_H_
#define TFSNAP_CORE_FORMAT_ENVELOPE_H_

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "core/base/status.h"

namespace tfsnap {

std::string Wrap(absl::string_view kind, absl::string_view payload,
                 uint32_t version = 1);

// The payload; DataLoss for damage, and Unimplemented for a version after 1.
// With `version`, that says the latest to accept, and then gets the file's.
absl::StatusOr<absl::string_view> Unwrap(absl::string_view kind,
                                         absl::string_view file,
                                         uint32_t* version = nullptr);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_ENVELOPE_H_
