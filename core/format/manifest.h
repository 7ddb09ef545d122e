// The plan's header, the log and the manifest; docs/format.md draws them. The
// coordinator, in python/npsnap/_commit/committer.py, is the only writer.
#ifndef TFSNAP_CORE_FORMAT_MANIFEST_H_
#define TFSNAP_CORE_FORMAT_MANIFEST_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/base/status.h"
#include "core/format/codec.h"

namespace tfsnap {

// Bounds every count and size in a snapshot, so that no sum of them overflows.
constexpr int64_t kMaxTotal = int64_t{1} << 60;

struct Header {
  std::string identity;  // 16 random bytes.
  Compression compression = Compression::kNone;
  uint32_t components = 0;
};

// A chunk that is committed, or the end of a part, or both.
struct Commit {
  static constexpr uint32_t kEndsPart = 1;
  static constexpr uint32_t kEndsSource = 2;

  uint32_t part = 0;
  uint32_t number = 0;   // Of the chunk within its part.
  int64_t elements = 0;  // Zero if there is no chunk.
  int64_t stored_bytes = 0;
  int64_t raw_bytes = 0;
  uint32_t block_elements = 0;  // In the first block.
  uint32_t index_crc = 0;
  uint64_t content_hash = 0;  // Of the part's records, up to this chunk's end.
  uint32_t flags = 0;

  std::string ChunkName() const;
  std::string Encode() const;
};

// A log file, or the manifest.
struct Commits {
  Header header;
  std::vector<Commit> commits;
};

absl::StatusOr<Header> ParsePlan(absl::string_view file);
absl::StatusOr<Commits> ParseLog(absl::string_view file);
absl::StatusOr<Commits> ParseManifest(absl::string_view file);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_MANIFEST_H_
