#include "core/format/tensor_values.h"

#include <cstring>

#include "core/base/host.h"
#include "core/format/proto_wire.h"

namespace tfsnap {

namespace {

constexpr uint64_t kFloats = 5, kDoubles = 6, kStrings = 8, kComplex64s = 9,
                   kComplex128s = 12, kFloat8s = 18;

// Stock spells out the parts of ragged and sparse tensors in a field for their
// type. Its last value stands for any that are left out, and zero for all.
absl::Status PutTyped(const WireTensor& wire, char* data, int64_t index) {
  const bool is_text = wire.dtype == DType::kString;
  const size_t width = ValueBytes(wire.dtype), size = wire.count * width;
  char* const to = data + index * width;
  size_t filled = 0;
  const auto put_integer = [&](uint64_t value) {
    if (width > size - filled || width > sizeof value) return false;
    if (wire.dtype == DType::kBool) value = value != 0;
    std::memcpy(to + filled, &value, width);
    filled += width;
    return true;
  };
  const auto visit = [&](uint64_t field, uint64_t number,
                         absl::string_view bytes) {
    if (field <= 4) return true;
    if (is_text != (field == kStrings)) return false;
    if (is_text) {
      if (filled == size) return false;
      host::SetString(to + filled, 0, bytes);
      filled += width;
      return true;
    }
    if (field == kFloats || field == kDoubles || field == kComplex64s ||
        field == kComplex128s || field == kFloat8s) {
      if (!bytes.data() || bytes.size() > size - filled) return false;
      filled += bytes.copy(to + filled, bytes.size());
      return true;
    }
    if (!bytes.data()) return put_integer(number);  // It is not packed.
    ByteReader packed(bytes);
    while (!packed.empty()) {
      if (!put_integer(packed.Varint())) return false;
    }
    return packed.ok();
  };
  if (!ForEachField(wire.proto, visit) || filled % width)
    return MalformedTensor();
  if (filled == size) return absl::OkStatus();
  if (filled == 0) {
    is_text ? host::SetString(to, 0, "") : void(std::memset(to, 0, width));
    filled = width;
  }
  SpreadValue(wire.dtype, to + filled - width, (size - filled) / width + 1);
  return absl::OkStatus();
}

}  // namespace

absl::Status PutValues(const WireTensor& wire, char* data, int64_t index) {
  if (!IsPlain(wire.dtype) && wire.dtype != DType::kString)
    return MalformedTensor();
  if (wire.typed && wire.content.empty()) return PutTyped(wire, data, index);
  if (wire.dtype == DType::kString) {
    absl::InlinedVector<absl::string_view, 4> strings;
    if (!ParseStrings(wire, &strings)) return MalformedTensor();
    for (const absl::string_view text : strings)
      host::SetString(data, index++, text);
    return absl::OkStatus();
  }
  const size_t width = ValueBytes(wire.dtype);
  if (wire.content.size() != wire.count * width) return MalformedTensor();
  wire.content.copy(data + index * width, wire.content.size());
  return absl::OkStatus();
}

absl::StatusOr<Array> DecodeArray(const WireTensor& wire) {
  if (wire.dtype == DType::kVariant) {
    TFSNAP_ASSIGN(Array variants, host::DecodeVariants(wire.proto));
    if (variants.shape != wire.dims) return MalformedTensor();
    return variants;
  }
  if (!IsPlain(wire.dtype) && wire.dtype != DType::kString)
    return MalformedTensor();
  TFSNAP_ASSIGN(Array array, NewArray(wire.dtype, wire.dims));
  TFSNAP_TRY(PutValues(wire, array.data, 0));
  return array;
}

absl::StatusOr<absl::string_view> PlainValues(const WireTensor& wire,
                                              Array* holder) {
  if (!IsPlain(wire.dtype)) return MalformedTensor();
  if (wire.typed) {
    TFSNAP_ASSIGN(*holder, DecodeArray(wire));
    return holder->plain();
  }
  if (wire.content.size() != wire.count * ValueBytes(wire.dtype))
    return MalformedTensor();
  return wire.content;
}

namespace {

size_t ContentSize(const Array& array) {
  if (array.dtype != DType::kString) return array.bytes();
  size_t size = 0;
  for (int64_t i = 0, count = array.shape.count(); i < count; ++i) {
    const size_t length = host::StringAt(array.data, i).size();
    size += VarintSize(length) + length;
  }
  return size;
}

// Of what PutArray appends.
size_t ArraySize(const Array& array) {
  return TensorSize(array.dtype, array.shape, ContentSize(array));
}

}  // namespace

void PutArray(const Array& array, std::string* out) {
  const size_t size = ContentSize(array);
  PutTensorHeader(array.dtype, array.shape, size, out);
  if (array.dtype != DType::kString) {
    out->append(array.data, size);
    return;
  }
  const int64_t count = array.shape.count();
  for (int64_t i = 0; i < count; ++i)
    PutVarint(out, host::StringAt(array.data, i).size());
  for (int64_t i = 0; i < count; ++i) {
    const absl::string_view text = host::StringAt(array.data, i);
    out->append(text.data(), text.size());
  }
}

// Stock spells a variant's values out as varints. It reads them as plain bytes
// just as well, and those are far faster both ways.
void PutVariant(absl::string_view type_name, absl::Span<const Array> parts,
                std::string* out) {
  PutField(1, type_name, out);
  for (const Array& part : parts) {
    out->push_back(3 << 3 | 2);
    PutVarint(out, ArraySize(part));
    PutArray(part, out);
  }
}

size_t VariantSize(absl::string_view type_name, absl::Span<const Array> parts) {
  size_t size = FieldSize(type_name.size());
  for (const Array& part : parts) size += FieldSize(ArraySize(part));
  return size;
}

}  // namespace tfsnap
