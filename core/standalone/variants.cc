// Variants, for a host that brings none of its own.
#include "core/base/host.h"
#include "core/format/proto_wire.h"
#include "core/format/tensor_values.h"
#include "core/standalone/variant.h"

namespace tfsnap {

namespace {

// The variant of a sparse tensor's part is named after the class that holds it
// in stock. Snapshots store this name.
constexpr absl::string_view kPartTypeName = "tensorflow::Tensor";

Variant NewVariant(absl::string_view type_name, Arrays parts) {
  return std::make_shared<VariantValue>(
      VariantValue{std::string(type_name), std::move(parts)});
}

absl::StatusOr<Variant> DecodeVariant(absl::string_view message) {
  absl::string_view type_name;
  Arrays parts;
  const auto visit = [&](uint64_t field, uint64_t, absl::string_view bytes) {
    if (field == 1) type_name = bytes;
    if (field != 3) return true;
    WireTensor wire;
    if (!ParseTensor(bytes, &wire) || wire.dtype == DType::kVariant)
      return false;
    auto part = DecodeArray(wire);
    if (part.ok()) parts.push_back(*std::move(part));
    return part.ok();
  };
  if (!ForEachField(message, visit) || parts.empty()) return MalformedTensor();
  return NewVariant(type_name, std::move(parts));
}

}  // namespace

absl::StatusOr<Array> host::RaggedVariant(Arrays parts) {
  TFSNAP_ASSIGN(Array array, NewArray(DType::kVariant, {}));
  *array.as<Variant>() = NewVariant(kRaggedTypeName, std::move(parts));
  return array;
}

bool host::RaggedParts(const Array& variant, Arrays* parts) {
  const Variant& value = *variant.as<Variant>();
  if (value->type_name != kRaggedTypeName) return false;
  *parts = value->parts;
  return true;
}

absl::StatusOr<Array> host::SparseVariants(Arrays parts) {
  TFSNAP_ASSIGN(Array array, NewArray(DType::kVariant, {3}));
  for (int i = 0; i < 3; ++i)
    array.as<Variant>()[i] = NewVariant(kPartTypeName, {std::move(parts[i])});
  return array;
}

bool host::SparseParts(const Array& variants, Arrays* parts) {
  parts->clear();
  for (int i = 0; i < 3; ++i) {
    const Variant& value = variants.as<Variant>()[i];
    if (value->type_name == kPartTypeName) parts->push_back(value->parts[0]);
  }
  return parts->size() == 3;
}

// The content has the size of each variant's message, and then the messages.
absl::StatusOr<Array> host::DecodeVariants(absl::string_view payload) {
  WireTensor wire;
  absl::InlinedVector<absl::string_view, 4> messages;
  if (!ParseTensor(payload, &wire) || !ParseStrings(wire, &messages))
    return MalformedTensor();
  TFSNAP_ASSIGN(Array array, NewArray(DType::kVariant, wire.dims));
  for (size_t i = 0; i < messages.size(); ++i) {
    TFSNAP_ASSIGN(array.as<Variant>()[i], DecodeVariant(messages[i]));
  }
  return array;
}

absl::Status host::EncodeVariants(const Array& variants, std::string* payload) {
  std::string sizes, messages;
  for (const Variant& value :
       absl::MakeConstSpan(variants.as<Variant>(), variants.shape.count())) {
    const size_t before = messages.size();
    PutVariant(value->type_name, value->parts, &messages);
    PutVarint(&sizes, messages.size() - before);
  }
  PutTensorHeader(DType::kVariant, variants.shape,
                  sizes.size() + messages.size(), payload);
  absl::StrAppend(payload, sizes, messages);
  return absl::OkStatus();
}

}  // namespace tfsnap
