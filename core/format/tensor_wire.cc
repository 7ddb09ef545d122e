#include "core/format/tensor_wire.h"

#include <algorithm>

#include "core/base/coding.h"
#include "core/format/proto_wire.h"

namespace tfsnap {
namespace {

bool ParseShape(absl::string_view shape, Dims* dims) {
  return ForEachField(shape, [&](uint64_t field, uint64_t, auto dim) {
    if (field != 2 || dims->size() == kMaxRank) return false;
    dims->push_back(0);
    return ForEachField(dim, [&](uint64_t field, uint64_t size, auto) {
      if (field == 1) dims->back() = size;
      return dims->back() >= 0;
    });
  });
}

size_t ShapeSize(absl::Span<const int64_t> dims) {
  size_t size = 0;
  for (int64_t dim : dims) size += 3 + VarintSize(dim);
  return size;
}

}  // namespace

absl::Status MalformedTensor() {
  return DataLoss("a record is not a valid tensor");
}

absl::Status TensorTooLarge() {
  return InvalidArgument(
      "A tensor in an element exceeds 2 GiB, the most that a record holds. "
      "Split it into several components or elements.");
}

bool ParseTensor(absl::string_view proto, WireTensor* tensor) {
  // Field by field, since a new WireTensor would cost as much as the parse.
  tensor->dtype = DType::kInvalid;
  tensor->dims.resize(0);
  tensor->count = 1;
  tensor->content = {};
  tensor->typed = false;

  tensor->proto = proto;
  const bool ok =
      ForEachField(proto, [&](uint64_t field, uint64_t number, auto bytes) {
        if (field == 1) tensor->dtype = static_cast<DType>(number & 0xffff);
        if (field == 2) return ParseShape(bytes, &tensor->dims);
        if (field == 4) tensor->content = bytes;
        tensor->typed |= field > 4;
        return true;
      });
  // The other dimensions of an empty tensor must not overflow either.
  int64_t product = 1;
  for (int64_t dim : tensor->dims) {
    if (__builtin_mul_overflow(product, std::max<int64_t>(dim, 1), &product)) {
      return false;
    }
    tensor->count *= dim;
  }
  // Every value takes a byte at least, which bounds what a reader allocates.
  return ok && static_cast<uint64_t>(tensor->count) <= proto.size();
}

bool ParseRagged(const WireTensor& variant, WireRagged* ragged) {
  if (variant.dtype != DType::kVariant || !variant.dims.empty()) return false;
  ragged->clear();
  bool named = false;
  const bool ok = ForEachField(
      ByteReader(variant.content).Sized(),
      [&](uint64_t field, uint64_t, auto bytes) {
        if (field == 1) return named = bytes == kRaggedTypeName;
        return field != 3 || ParseTensor(bytes, &ragged->emplace_back());
      });
  return ok && named && !ragged->empty();
}

bool ParseRaggedVector(absl::string_view proto, WireVector* vector) {
  // A scalar variant and the tag of its content; the type's name and the tag of
  // its tensors.
  static constexpr char kScalar[] = "\x08\x15\x12\x00\x22",
                        kName[] = "\x0a\x13RaggedTensorVariant\x1a";
  const char *at = proto.data(), *const end = at + proto.size();
  const auto skip = [&](const auto& text) {
    constexpr ptrdiff_t kSize = sizeof(text) - 1;
    return end - at >= kSize &&
           !std::memcmp((at += kSize) - kSize, text, kSize);
  };
  // It gives -1 for one that is cut short, or longer than any record's size.
  const auto varint = [&]() -> int64_t {
    for (int64_t value = 0, shift = 0; at < end && shift < 35; shift += 7) {
      value |= int64_t{*at & 127} << shift;
      if (!(*at++ & 128)) return value;
    }
    return -1;
  };
  const auto sizes_the_rest = [&] {
    const int64_t size = varint();
    return size == end - at;
  };
  if (!skip(kScalar) || !sizes_the_rest() || !sizes_the_rest() ||
      !skip(kName) || !sizes_the_rest() || !skip("\x08"))
    return false;
  const int64_t dtype = varint();
  if (dtype < 0 || dtype > 127 || !skip("\x12")) return false;
  const int64_t shape_size = varint();
  const char* const shape = at;
  if (!skip("\x12") || varint() != shape_size - 2 || at != shape + 2 ||
      !skip("\x08"))
    return false;
  vector->dtype = static_cast<DType>(dtype);
  vector->count = varint();
  if (at - shape != shape_size || !skip("\x22") || !sizes_the_rest())
    return false;
  vector->values = {at, static_cast<size_t>(end - at)};
  return IsPlain(vector->dtype) &&
         vector->count * static_cast<int64_t>(ValueBytes(vector->dtype)) ==
             end - at;
}

bool ParseSparse(const WireTensor& variant, WireSparse* sparse) {
  if (variant.dtype != DType::kVariant || variant.dims != Dims{3}) return false;
  ByteReader in(variant.content);
  const uint64_t sizes[] = {in.Varint(), in.Varint(), in.Varint()};
  for (int part = 0; part < 3; ++part) {
    int tensors = 0;
    const auto visit = [&](uint64_t field, uint64_t, auto bytes) {
      return field != 3 || (++tensors && ParseTensor(bytes, &(*sparse)[part]));
    };
    if (!ForEachField(in.Bytes(sizes[part]), visit) || tensors != 1)
      return false;
  }
  return true;
}

bool ParseStrings(const WireTensor& tensor,
                  absl::InlinedVector<absl::string_view, 4>* strings) {
  ByteReader lengths(tensor.content), bytes(tensor.content);
  for (int64_t i = 0; i < tensor.count && bytes.ok(); ++i) bytes.Varint();
  strings->clear();
  for (int64_t i = 0; i < tensor.count && bytes.ok(); ++i) {
    strings->push_back(bytes.Bytes(lengths.Varint()));
  }
  return bytes.ok() && bytes.empty();
}

bool ParseTokens(absl::string_view proto, WireTensor* tokens) {
  if (!ParseTensor(proto, tokens)) return false;
  if (tokens->dtype == DType::kVariant) {
    WireRagged ragged;
    if (!ParseRagged(*tokens, &ragged) || ragged.size() != 1) return false;
    *tokens = ragged[0];
  }
  return tokens->dims.size() == 1 && IsTokenType(tokens->dtype);
}

void PutTensorHeader(DType dtype, absl::Span<const int64_t> dims,
                     size_t content_size, std::string* out) {
  out->push_back(0x08);
  PutVarint(out, static_cast<int>(dtype));
  out->push_back(0x12);
  PutVarint(out, ShapeSize(dims));
  for (int64_t dim : dims) {
    out->push_back(0x12);
    out->push_back(1 + VarintSize(dim));
    out->push_back(0x08);
    PutVarint(out, dim);
  }
  out->push_back(0x22);
  PutVarint(out, content_size);
}

size_t TensorSize(DType dtype, absl::Span<const int64_t> dims,
                  size_t content_size) {
  return 1 + VarintSize(static_cast<int>(dtype)) + FieldSize(ShapeSize(dims)) +
         FieldSize(content_size);
}

}  // namespace tfsnap
