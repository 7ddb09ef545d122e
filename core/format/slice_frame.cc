#include "core/format/slice_frame.h"

#include <algorithm>

#include "core/base/coding.h"
#include "core/format/crc32c.h"
#include "core/format/manifest.h"

namespace tfsnap {

bool SliceEntry::Valid() const {
  int64_t product = 1;
  for (const Dim& dim : dims) {
    const bool whole = dim.length == -1 && dim.start == 0;
    if (dim.size < 0 || dim.start < 0 ||
        !(whole || (dim.length > 0 && dim.length <= dim.size - dim.start)) ||
        __builtin_mul_overflow(product, std::max<int64_t>(dim.size, 1),
                               &product)) {
      return false;
    }
  }
  return dims.size() < 255 && product <= kMaxTotal;
}

absl::StatusOr<FrameHeader> FrameHeader::Parse(const char* bytes) {
  const FrameHeader header{Load<uint64_t>(bytes), Load<uint64_t>(bytes + 8),
                           Load<uint32_t>(bytes + 16)};
  if (Load<uint32_t>(bytes + 20) != MaskCrc(Crc32c({bytes, 20})) ||
      std::max(header.entries_size, header.values_size) > kMaxTotal) {
    return DataLoss("a frame's header fails its checksum");
  }
  return header;
}

std::string EncodeFrameStart(const std::vector<SliceEntry>& entries) {
  std::string body;
  uint64_t values_size = 0;
  for (const SliceEntry& entry : entries) {
    PutVarint(&body, entry.name.size());
    body += entry.name;
    PutVarint(&body, entry.dtype);
    PutVarint(&body, entry.dims.size());
    for (const auto& dim : entry.dims) {
      for (int64_t n : {dim.size, dim.start, dim.length + 1})
        PutVarint(&body, n);
    }
    PutVarint(&body, entry.value_size);
    PutFixed(&body, entry.value_crc);
    values_size += entry.value_size;
  }
  std::string frame;
  PutFixed<uint64_t>(&frame, body.size());
  PutFixed(&frame, values_size);
  PutFixed(&frame, Crc32c(body));
  PutFixed(&frame, MaskCrc(Crc32c(frame)));
  return frame + body;
}

absl::StatusOr<std::vector<SliceEntry>> ParseEntries(const FrameHeader& header,
                                                     absl::string_view bytes) {
  if (Crc32c(bytes) != header.entries_crc) {
    return DataLoss("a frame's list of slices fails its checksum");
  }
  std::vector<SliceEntry> entries;
  uint64_t values_size = 0;
  ByteReader in(bytes);
  while (!in.empty()) {
    SliceEntry& entry = entries.emplace_back();
    entry.name = std::string(in.Sized());
    entry.dtype = in.Varint() & 0xffff;
    for (uint64_t rank = in.Varint(); rank > 0 && in.ok(); --rank) {
      SliceEntry::Dim& dim = entry.dims.emplace_back();
      dim.size = in.Varint();
      dim.start = in.Varint();
      dim.length = in.Varint() - 1;
    }
    entry.value_size = in.Varint();
    entry.value_crc = in.Fixed<uint32_t>();
    values_size += entry.value_size;
    if (!entry.Valid() || entry.value_size < 0 ||
        entry.value_size > kMaxSliceValue)
      in.Fail();
  }
  if (!in.ok() || values_size != header.values_size) {
    return DataLoss("a frame's list of slices is malformed");
  }
  return entries;
}

}  // namespace tfsnap
