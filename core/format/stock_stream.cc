#include "core/format/stock_stream.h"

#include <algorithm>

#include "core/base/coding.h"
#include "core/format/record.h"
#include "core/format/tensor_wire.h"
#include "snappy.h"
#include "zlib.h"

namespace tfsnap {
namespace {

constexpr size_t kBuffer = 64 << 10;
constexpr size_t kStep = 1 << 20;
constexpr size_t kMaxSnappyRatio = 22;  // Three bytes copy at most 64.

bool Deflated(Compression compression) {
  return compression == Compression::kGzip || compression == Compression::kZlib;
}

// A failure leaves the stream without state, which inflate() then reports.
std::shared_ptr<z_stream> NewInflater(z_stream* from) {
  std::shared_ptr<z_stream> z(new z_stream{}, [](z_stream* z) {
    inflateEnd(z);
    delete z;
  });
  const int kGzipOrZlib = MAX_WBITS + 32;
  if ((from ? inflateCopy(z.get(), from)
            : inflateInit2(z.get(), kGzipOrZlib)) != Z_OK) {
    *z = {};
  }
  return z;
}

// Reads a record's payload, and its footer after it. The buffer grows as the
// bytes arrive, because the length is not to be trusted with an allocation.
absl::Status ReadPayload(StockStream* in, size_t size, std::string* buffer) {
  for (size_t at = 0; at < size + kRecordFooter;) {
    const size_t step = std::min(size + kRecordFooter - at, kStep);
    if (buffer->size() < at + step) buffer->resize(at + step);
    TFSNAP_ASSIGN(size_t got, in->Read(&(*buffer)[at], step));
    if (got < step) return DataLoss("it ends inside a record");
    at += step;
  }
  return VerifyPayload({buffer->data(), size});
}

}  // namespace

StockStream::StockStream(Compression compression, ReadAt read,
                         const Mark& start)
    : compression_(compression),
      read_(std::move(read)),
      skip_(start.skip),
      buffer_offset_(start.offset),
      next_offset_(start.offset) {
  if (Deflated(compression)) inflater_ = NewInflater(start.inflater.get());
}

StockStream::Mark StockStream::Here() const {
  if (compression_ == Compression::kSnappy) return {buffer_offset_, used_, {}};
  return {buffer_offset_ + static_cast<int64_t>(used_), 0,
          inflater_ ? NewInflater(inflater_.get()) : nullptr};
}

absl::Status StockStream::Refill() {
  buffer_offset_ = next_offset_;
  used_ = 0;
  if (compression_ != Compression::kSnappy) {
    buffer_.resize(kBuffer);
    TFSNAP_ASSIGN(size_t got, read_(next_offset_, kBuffer, buffer_.data()));
    buffer_.resize(got);
    next_offset_ += got;
    return absl::OkStatus();
  }
  char prefix[4] = {};
  TFSNAP_ASSIGN(size_t got, read_(next_offset_, 4, prefix));
  if (got == 0) {
    buffer_.clear();
    return absl::OkStatus();
  }
  const size_t stored = __builtin_bswap32(Load<uint32_t>(prefix));
  size_t raw = 0;
  // The last byte is probed first, so that a damaged length allocates nothing.
  TFSNAP_ASSIGN(size_t last, read_(next_offset_ + 3 + stored, 1, prefix));
  if (last == 1) {
    frame_.resize(stored);
    TFSNAP_ASSIGN(got, read_(next_offset_ + 4, stored, frame_.data()));
    if (got == stored &&
        snappy::GetUncompressedLength(frame_.data(), stored, &raw) &&
        raw >= skip_ && raw <= kMaxSnappyRatio * stored) {
      buffer_.resize(raw);
      if (snappy::RawUncompress(frame_.data(), stored, buffer_.data())) {
        next_offset_ += 4 + stored;
        used_ = std::exchange(skip_, 0);
        return absl::OkStatus();
      }
    }
  }
  return DataLoss("a snappy frame is cut short or malformed");
}

absl::StatusOr<size_t> StockStream::Inflate(char* out, size_t size) {
  z_stream& z = *inflater_;
  z.next_in = reinterpret_cast<Bytef*>(buffer_.data() + used_);
  z.avail_in = buffer_.size() - used_;
  z.next_out = reinterpret_cast<Bytef*>(out);
  z.avail_out = size = std::min(size, kStep);
  const int result = inflate(&z, Z_NO_FLUSH);
  used_ = buffer_.size() - z.avail_in;
  ended_ = result == Z_STREAM_END;
  // An error comes again in the next call.
  if (result != Z_OK && !ended_ && z.avail_out == size) {
    return DataLoss("its compressed stream is cut short or malformed");
  }
  return size - z.avail_out;
}

absl::StatusOr<size_t> StockStream::Read(char* out, size_t size) {
  size_t done = 0;
  while (done < size && !ended_) {
    if (used_ == buffer_.size()) {
      if (compression_ == Compression::kNone && size - done >= kBuffer) {
        TFSNAP_ASSIGN(size_t got, read_(next_offset_, size - done, out + done));
        buffer_offset_ += got;
        next_offset_ += got;
        return done + got;
      }
      TFSNAP_TRY(Refill());
    }
    if (inflater_) {
      TFSNAP_ASSIGN(size_t got, Inflate(out + done, size - done));
      done += got;
    } else {
      const size_t got = buffer_.copy(out + done, size - done, used_);
      used_ += got;
      done += got;
      ended_ = buffer_offset_ == next_offset_;
    }
  }
  return done;
}

absl::StatusOr<size_t> StockStream::ReadSome(char* out, size_t size) {
  if (!inflater_) return Read(out, size);
  for (;;) {
    if (used_ == buffer_.size()) TFSNAP_TRY(Refill());
    if (buffer_.empty() && (ended_ || next_offset_ == 0)) return 0;
    if (std::exchange(ended_, false)) inflateReset(inflater_.get());
    TFSNAP_ASSIGN(const size_t got, Inflate(out, size));
    if (got > 0) return got;
  }
}

absl::StatusOr<ChunkIndex> ScanStock(
    Compression compression, int components, ReadAt read,
    const std::function<absl::Status()>& proceed) {
  // A mark in a deflated stream is large, so there are fewer of them.
  const int64_t block_bytes = Deflated(compression) ? 1 << 20 : 32 << 10;
  StockStream in(compression, std::move(read), {});
  IndexBuilder builder(components);
  ChunkIndex result;
  StockStream::Mark start;
  std::string payload;
  WireTensor tokens;
  int64_t elements = 0, raw = 0;
  for (bool more = true; more;) {
    for (int component = 0; component < components; ++component) {
      char header[kRecordHeader];
      TFSNAP_ASSIGN(size_t got, in.Read(header, kRecordHeader));
      more = got > 0 || component > 0;
      if (!more) break;
      if (got < kRecordHeader) return DataLoss("it ends inside an element");
      TFSNAP_ASSIGN(size_t size, ParseRecordHeader(header));
      TFSNAP_TRY(ReadPayload(&in, size, &payload));
      builder.AddRecord(component, ParseTokens({payload.data(), size}, &tokens)
                                       ? tokens.count
                                       : IndexBuilder::kNotTokens);
      raw += kRecordHeader + size + kRecordFooter;
    }
    elements += more;
    if (raw >= block_bytes || (!more && elements > 0)) {
      builder.EndBlock(std::exchange(elements, 0), 0, std::exchange(raw, 0), 0);
      result.marks.push_back(std::exchange(start, in.Here()));
      TFSNAP_TRY(proceed());
    }
  }
  result.index = std::move(builder.index());
  return result;
}

}  // namespace tfsnap
