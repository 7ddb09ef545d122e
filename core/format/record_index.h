// The index of a TFRecord file: two envelopes, end to end.
//
//   "RI"  u64 records | u64 bytes | u32 records in the first block | u32 crc of
//   the rest "IX"  the blocks, as block_index.h has them
//
// The first is all that it takes to open the file.
#ifndef TFSNAP_CORE_FORMAT_RECORD_INDEX_H_
#define TFSNAP_CORE_FORMAT_RECORD_INDEX_H_

#include <functional>
#include <string>

#include "core/format/manifest.h"
#include "core/format/record_stream.h"

namespace tfsnap {

constexpr size_t kRecordSummaryBytes = 40;

// Reads and checks a whole file, which is not compressed. `proceed` is told of
// the bytes that each read has added, and can end the scan.
absl::StatusOr<std::string> IndexRecords(
    ReadAt read, const std::function<absl::Status(int64_t)>& proceed);

// The file as a chunk, from the start of its index.
absl::StatusOr<Commit> ParseRecordSummary(absl::string_view index);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_RECORD_INDEX_H_
