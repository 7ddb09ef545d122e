#include "core/format/codec.h"

#include <algorithm>

#include "core/base/coding.h"
#include "snappy.h"
#include "zlib.h"

namespace tfsnap {
namespace {

// Leaves room for a literal's tag within kMaxSnappyFrame.
constexpr size_t kSnappyFrame = kMaxSnappyFrame - 16;
// A snappy literal whose length, less one, follows in three bytes.
constexpr uint8_t kLiteralTag = 62 << 2;
constexpr int kMaxBackoff = 64;
// zlib counts bytes in 32 bits.
constexpr size_t kZlibStep = 1 << 30;

absl::string_view NextFrame(ByteReader* in) {
  return in->Bytes(__builtin_bswap32(in->Fixed<uint32_t>()));
}

bool Unsnap(absl::string_view stored, char* raw, size_t raw_size) {
  for (ByteReader in(stored); !in.empty();) {
    const absl::string_view frame = NextFrame(&in);
    size_t size;
    if (!snappy::GetUncompressedLength(frame.data(), frame.size(), &size) ||
        size > raw_size ||
        !snappy::RawUncompress(frame.data(), frame.size(), raw)) {
      return false;
    }
    raw += size;
    raw_size -= size;
  }
  return raw_size == 0;
}

bool Inflate(absl::string_view stored, char* raw, size_t raw_size) {
  z_stream z = {};
  if (inflateInit2(&z, -MAX_WBITS) != Z_OK) return false;
  z.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(stored.data()));
  z.next_out = reinterpret_cast<Bytef*>(raw);
  for (int result = Z_OK; result == Z_OK && z.total_out < raw_size;) {
    z.avail_in = std::min(stored.size() - z.total_in, kZlibStep);
    z.avail_out = std::min(raw_size - z.total_out, kZlibStep);
    result = inflate(&z, Z_SYNC_FLUSH);
  }
  const bool whole = z.total_out == raw_size;
  inflateEnd(&z);
  return whole;
}

}  // namespace

absl::StatusOr<Compression> ParseCompression(absl::string_view name) {
  if (name.empty()) return Compression::kNone;
  if (name == "SNAPPY") return Compression::kSnappy;
  if (name == "GZIP") return Compression::kGzip;
  if (name == "ZLIB") return Compression::kZlib;
  return InvalidArgument("Unknown compression \"", name,
                         "\". Use none, snappy, gzip or zlib.");
}

BlockEncoder::BlockEncoder(Compression compression)
    : compression_(compression) {}

BlockEncoder::~BlockEncoder() {
  if (deflater_) deflateEnd(deflater_.get());
}

absl::StatusOr<absl::string_view> BlockEncoder::Encode(absl::string_view raw) {
  if (compression_ == Compression::kNone) return raw;
  stored_.clear();
  const bool snappy = compression_ == Compression::kSnappy;
  while (!raw.empty()) {
    const auto step = raw.substr(0, snappy ? kSnappyFrame : kZlibStep);
    raw.remove_prefix(step.size());
    if (snappy) {
      AppendSnappyFrame(step);
    } else {
      TFSNAP_TRY(Deflate(step, Z_FULL_FLUSH));
    }
  }
  return stored_;
}

absl::StatusOr<absl::string_view> BlockEncoder::Finish() {
  stored_.clear();
  if (deflater_) TFSNAP_TRY(Deflate({}, Z_FINISH));
  return stored_;
}

// A frame that shrinks by less than a fifth costs every epoch more time than
// it saves, so it goes out as a literal. So do ever more of the frames after
// it, untried, which makes snappy almost free on data that does not compress.
void BlockEncoder::AppendSnappyFrame(absl::string_view raw) {
  const size_t start = stored_.size() + 4;
  bool compressed = false;
  if (untried_ > 0) {
    --untried_;
  } else {
    size_t size = snappy::MaxCompressedLength(raw.size());
    stored_.resize(start + size);
    snappy::RawCompress(raw.data(), raw.size(), &stored_[start], &size);
    stored_.resize(start + size);
    compressed = size * 5 <= raw.size() * 4;
    untried_ = compressed ? 0 : backoff_;
    backoff_ = compressed ? 0 : std::min(2 * backoff_ + 4, kMaxBackoff);
  }
  if (!compressed) {
    stored_.resize(start);
    PutVarint(&stored_, raw.size());
    PutFixed<uint32_t>(&stored_, (raw.size() - 1) << 8 | kLiteralTag);
    stored_.append(raw.data(), raw.size());
  }
  Store(&stored_[start - 4], __builtin_bswap32(stored_.size() - start));
}

absl::Status BlockEncoder::Deflate(absl::string_view raw, int flush) {
  if (!deflater_) {
    deflater_ = std::make_unique<z_stream>();
    const int bits = MAX_WBITS + (compression_ == Compression::kGzip ? 16 : 0);
    if (deflateInit2(deflater_.get(), Z_DEFAULT_COMPRESSION, Z_DEFLATED, bits,
                     8, Z_DEFAULT_STRATEGY) != Z_OK) {
      return absl::ResourceExhaustedError("zlib has no memory to start with.");
    }
  }
  z_stream& z = *deflater_;
  z.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(raw.data()));
  z.avail_in = raw.size();
  do {
    const size_t start = stored_.size();
    z.avail_out = deflateBound(&z, z.avail_in) + 64;
    stored_.resize(start + z.avail_out);
    z.next_out = reinterpret_cast<Bytef*>(&stored_[start]);
    if (deflate(&z, flush) == Z_STREAM_ERROR) {
      return absl::InternalError("zlib could not compress a block.");
    }
    stored_.resize(stored_.size() - z.avail_out);
  } while (z.avail_out == 0);
  return absl::OkStatus();
}

bool MayBeInPlace(Compression compression, size_t stored, size_t raw) {
  if (compression == Compression::kNone) return stored == raw;
  return compression == Compression::kSnappy &&
         stored == 4 + VarintSize(raw) + 4 + raw;
}

std::optional<absl::string_view> RawInPlace(Compression compression,
                                            absl::string_view stored) {
  if (compression == Compression::kNone) return stored;
  if (compression != Compression::kSnappy) return std::nullopt;
  ByteReader block(stored);
  ByteReader frame(NextFrame(&block));
  const uint64_t size = frame.Varint();
  const uint32_t tag = frame.Fixed<uint32_t>();
  if (!block.empty() || !frame.ok() || frame.rest().size() != size ||
      tag != ((size - 1) << 8 | kLiteralTag)) {
    return std::nullopt;
  }
  return frame.rest();
}

absl::Status DecodeBlock(Compression compression, absl::string_view stored,
                         bool first, char* raw, size_t raw_size) {
  bool ok = false;
  if (compression == Compression::kSnappy) {
    ok = Unsnap(stored, raw, raw_size);
  } else if (compression != Compression::kNone) {
    ByteReader in(stored);
    if (first) in.Bytes(compression == Compression::kGzip ? 10 : 2);
    ok = Inflate(in.rest(), raw, raw_size);
  }
  return ok ? absl::OkStatus() : DataLoss("a block does not decompress");
}

}  // namespace tfsnap
