#include "core/format/manifest.h"

#include "core/base/coding.h"
#include "core/format/envelope.h"

namespace tfsnap {
namespace {

constexpr uint32_t kMaxComponents = 1 << 20;

absl::StatusOr<Header> ReadHeader(ByteReader* in) {
  Header header;
  header.identity = std::string(in->Bytes(16));
  header.compression = in->Fixed<Compression>();
  header.components = in->Fixed<uint32_t>();
  if (in->ok() && header.compression > Compression::kZlib) {
    return absl::UnimplementedError(absl::StrCat(
        "it has compression number ", static_cast<uint32_t>(header.compression),
        ", so it is from a later release"));
  }
  if (!in->ok() || header.components == 0 ||
      header.components > kMaxComponents) {
    return DataLoss("its header is malformed");
  }
  return header;
}

absl::StatusOr<Commits> ParseCommits(absl::string_view kind,
                                     absl::string_view file) {
  TFSNAP_ASSIGN(absl::string_view payload, Unwrap(kind, file));
  ByteReader in(payload);
  Commits result;
  TFSNAP_ASSIGN(result.header, ReadHeader(&in));
  while (!in.empty()) {
    Commit& c = result.commits.emplace_back();
    c.part = in.Fixed<uint32_t>();
    c.number = in.Fixed<uint32_t>();
    c.elements = in.Fixed<int64_t>();
    c.stored_bytes = in.Fixed<int64_t>();
    c.raw_bytes = in.Fixed<int64_t>();
    c.block_elements = in.Fixed<uint32_t>();
    c.index_crc = in.Fixed<uint32_t>();
    c.content_hash = in.Fixed<uint64_t>();
    c.flags = in.Fixed<uint32_t>();
    if (!in.ok() || c.elements < 0 || c.elements > c.raw_bytes ||
        c.raw_bytes > kMaxTotal || c.stored_bytes < 0 ||
        c.stored_bytes > kMaxTotal ||
        (c.elements > 0 && c.block_elements == 0)) {
      return DataLoss("an entry is malformed");
    }
  }
  return result;
}

}  // namespace

std::string Commit::ChunkName() const {
  return absl::StrCat("chunk_", number, "_", part, "_", elements);
}

std::string Commit::Encode() const {
  std::string out;
  PutFixed(&out, part);
  PutFixed(&out, number);
  PutFixed(&out, elements);
  PutFixed(&out, stored_bytes);
  PutFixed(&out, raw_bytes);
  PutFixed(&out, block_elements);
  PutFixed(&out, index_crc);
  PutFixed(&out, content_hash);
  PutFixed(&out, flags);
  return out;
}

absl::StatusOr<Header> ParsePlan(absl::string_view file) {
  TFSNAP_ASSIGN(absl::string_view payload, Unwrap("PL", file));
  ByteReader in(payload);
  return ReadHeader(&in);
}

absl::StatusOr<Commits> ParseLog(absl::string_view file) {
  return ParseCommits("LG", file);
}

absl::StatusOr<Commits> ParseManifest(absl::string_view file) {
  return ParseCommits("MF", file);
}

}  // namespace tfsnap
