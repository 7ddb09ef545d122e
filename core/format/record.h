// TFRecord framing:
//
//   u64 length | u32 masked crc of length | payload | u32 masked crc of payload
#ifndef TFSNAP_CORE_FORMAT_RECORD_H_
#define TFSNAP_CORE_FORMAT_RECORD_H_

#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/base/coding.h"
#include "core/base/status.h"

namespace tfsnap {

constexpr size_t kRecordHeader = 12;
constexpr size_t kRecordFooter = 4;
// A payload is one protocol buffer, and those end at 2 GiB.
constexpr uint64_t kMaxPayload = (uint64_t{1} << 31) - 1;

// Writes the kRecordHeader bytes that come before a payload of `size`.
void PutRecordHeader(char* record, size_t size);

// Frames the `size` bytes that lie kRecordHeader past `record`, and returns
// their checksum.
uint32_t SealRecord(char* record, size_t size);

// The payload's size according to a record's header, if that is intact.
absl::StatusOr<uint64_t> ParseRecordHeader(const char* header);

// Checks the payload of a whole record against its footer.
absl::Status VerifyPayload(absl::string_view payload);

// Checks that `bytes` is exactly `elements` groups of `components` records, and
// appends where each group starts. Checksums are checked only if `verify`.
absl::Status SplitElements(absl::string_view bytes, uint64_t elements,
                           int components, bool verify,
                           std::vector<const char*>* starts);

// Returns a record's payload and steps over it. Only for records that
// SplitElements has accepted.
inline absl::string_view NextPayload(const char** record) {
  absl::string_view payload(*record + kRecordHeader, Load<uint64_t>(*record));
  *record = payload.data() + payload.size() + kRecordFooter;
  return payload;
}

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_RECORD_H_
