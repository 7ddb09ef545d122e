#include "core/format/block_index.h"

#include <algorithm>
#include <numeric>

#include "core/base/coding.h"
#include "core/base/size_of.h"
#include "core/format/envelope.h"
#include "core/format/manifest.h"
#include "core/format/record.h"

namespace tfsnap {
namespace {

// Deflate, the strongest of the codecs, stays under 1,032 to one.
constexpr uint64_t kMaxRatio = 1100;

bool Extend(Offsets* offsets, uint64_t size) {
  if (size > static_cast<uint64_t>(kMaxTotal - offsets->back())) return false;
  offsets->push_back(offsets->back() + size);
  return true;
}

void PutLengths(const Lengths& lengths, std::string* out) {
  const uint8_t width =
      lengths.empty()                                           ? 0
      : *std::max_element(lengths.begin(), lengths.end()) >> 16 ? 4
                                                                : 2;
  PutFixed(out, width);
  PutFixed<uint64_t>(out, lengths.size());
  for (const uint32_t& length : lengths)
    out->append(reinterpret_cast<const char*>(&length), width);
}

Lengths GetLengths(ByteReader* in) {
  const uint8_t width = in->Fixed<uint8_t>();
  const uint64_t count = in->Fixed<uint64_t>();
  if (count > in->rest().size() || (count && width != 2 && width != 4))
    in->Fail();
  const char* from = in->Bytes(count * width).data();
  Lengths lengths(in->ok() ? count : 0);
  for (uint32_t& length : lengths) {
    length = width == 2 ? Load<uint16_t>(from) : Load<uint32_t>(from);
    from += width;
  }
  return lengths;
}

}  // namespace

size_t FindBlock(const Offsets& offsets, int64_t position) {
  return std::upper_bound(offsets.begin(), offsets.end(), position) -
         offsets.begin() - 1;
}

std::string BlockIndex::Encode() const {
  std::string out;
  PutFixed<uint32_t>(&out, tokens.size());
  for (const auto& tally : tokens) PutFixed<uint32_t>(&out, tally.first);
  for (const auto& tally : tokens) {
    const auto own = lengths.find(tally.first);
    if (!lengths.empty())
      PutLengths(own == lengths.end() ? Lengths() : own->second, &out);
  }
  for (size_t b = 0; b < blocks(); ++b) {
    PutFixed<uint32_t>(&out, elements[b + 1] - elements[b]);
    PutFixed(&out, stored[b + 1] - stored[b]);
    PutFixed(&out, raw[b + 1] - raw[b]);
    PutFixed(&out, crcs[b]);
    for (const auto& [_, at] : tokens) PutFixed(&out, at[b + 1] - at[b]);
  }
  return Wrap("IX", out, lengths.empty() ? 1 : 2);
}

absl::StatusOr<BlockIndex> BlockIndex::Parse(absl::string_view file) {
  uint32_t version = 2;
  TFSNAP_ASSIGN(absl::string_view payload, Unwrap("IX", file, &version));
  ByteReader in(payload);
  BlockIndex index;
  for (uint32_t n = in.Fixed<uint32_t>(); n > 0 && in.ok(); --n) {
    index.tokens[in.Fixed<int32_t>()] = {0};
  }
  for (const auto& tally : index.tokens) {
    Lengths lengths = version > 1 ? GetLengths(&in) : Lengths();
    if (!lengths.empty()) index.lengths[tally.first] = std::move(lengths);
  }
  while (!in.empty()) {
    const uint64_t elements = in.Fixed<uint32_t>();
    const uint64_t stored = in.Fixed<uint64_t>();
    const uint64_t raw = in.Fixed<uint64_t>();
    index.crcs.push_back(in.Fixed<uint32_t>());
    bool ok = elements > 0 && elements <= raw / kRecordHeader &&
              raw / kMaxRatio <= stored && Extend(&index.elements, elements) &&
              Extend(&index.stored, stored) && Extend(&index.raw, raw);
    for (auto& [_, at] : index.tokens) {
      const uint64_t tokens = in.Fixed<uint64_t>();
      ok = ok && tokens <= raw && Extend(&at, tokens);
    }
    if (!ok) in.Fail();
  }
  for (const auto& [component, lengths] : index.lengths) {
    const Offsets &at = index.tokens[component], &starts = index.elements;
    if (SizeOf(lengths) != starts.back()) in.Fail();
    for (size_t b = 0; in.ok() && b < index.blocks(); ++b) {
      if (std::accumulate(lengths.begin() + starts[b],
                          lengths.begin() + starts[b + 1], at[b]) != at[b + 1])
        in.Fail();
    }
  }
  if (!in.ok()) return DataLoss("an entry is malformed");
  return index;
}

void IndexBuilder::EndBlock(int64_t elements, int64_t stored, int64_t raw,
                            uint32_t crc) {
  index_.elements.push_back(index_.elements.back() + elements);
  index_.stored.push_back(index_.stored.back() + stored);
  index_.raw.push_back(index_.raw.back() + raw);
  index_.crcs.push_back(crc);
  for (size_t c = 0; c < tokens_.size(); ++c) {
    if (tokens_[c] == kNotTokens) {
      index_.tokens.erase(c);
      index_.lengths.erase(c);
    } else {
      index_.tokens.try_emplace(c, 1, 0).first->second.push_back(tokens_[c]);
    }
  }
}

}  // namespace tfsnap
