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
  size_t shape_size = 0;
  for (int64_t dim : dims) shape_size += 3 + VarintSize(dim);
  out->push_back(0x12);
  PutVarint(out, shape_size);
  for (int64_t dim : dims) {
    out->push_back(0x12);
    out->push_back(1 + VarintSize(dim));
    out->push_back(0x08);
    PutVarint(out, dim);
  }
  out->push_back(0x22);
  PutVarint(out, content_size);
}

}  // namespace tfsnap
