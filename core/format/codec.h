// Compression, block by block. The stored blocks of a chunk, end to end, are a
// stream that stock reads, and yet each one decodes alone.
#ifndef TFSNAP_CORE_FORMAT_CODEC_H_
#define TFSNAP_CORE_FORMAT_CODEC_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "core/base/status.h"

struct z_stream_s;

namespace tfsnap {

// The values are stored in plans and manifests.
enum class Compression : uint32_t { kNone, kSnappy, kGzip, kZlib };

// From the name in stock metadata: "", "SNAPPY", "GZIP" or "ZLIB".
absl::StatusOr<Compression> ParseCompression(absl::string_view name);

// Stock's reader has buffers of this size for a snappy frame.
constexpr size_t kMaxSnappyFrame = 256 << 10;

// Encodes the blocks of one chunk. A result is valid until the next call.
class BlockEncoder {
 public:
  explicit BlockEncoder(Compression compression);
  ~BlockEncoder();

  absl::StatusOr<absl::string_view> Encode(absl::string_view raw);
  // The bytes that end the stream; they count as part of the last block.
  absl::StatusOr<absl::string_view> Finish();

 private:
  void AppendSnappyFrame(absl::string_view raw);
  absl::Status Deflate(absl::string_view raw, int flush);

  const Compression compression_;
  std::unique_ptr<z_stream_s> deflater_;
  std::string stored_;
  int backoff_ = 0;  // Frames to pass over after the next that stays large.
  int untried_ = 0;  // Frames still to pass over.
};

// Whether a block of these sizes could be one that RawInPlace takes.
bool MayBeInPlace(Compression compression, size_t stored, size_t raw);

// The raw bytes of a block, if they lie within `stored` as they are.
std::optional<absl::string_view> RawInPlace(Compression compression,
                                            absl::string_view stored);

// Decodes a block into exactly `raw_size` bytes. A chunk's first block begins
// with the stream's header.
absl::Status DecodeBlock(Compression compression, absl::string_view stored,
                         bool first, char* raw, size_t raw_size);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_CODEC_H_
