// The core's variants are TensorFlow's.
#include "core/base/host.h"
#include "core/format/tensor_wire.h"
#include "kernels/host/tensors.h"
#include "tensorflow/core/framework/tensor.pb.h"
#include "tensorflow/core/framework/variant.h"
#include "tensorflow/core/framework/variant_encode_decode.h"
#include "tensorflow/core/framework/variant_op_registry.h"
#include "tensorflow/core/framework/variant_tensor_data.h"

namespace tfsnap {

namespace {

using tensorflow::Tensor;
using tensorflow::Variant;

// The class lives in a library that ops do not link, so the registry makes one.
Variant NewRaggedVariant() {
  tensorflow::VariantTensorDataProto proto;
  proto.set_type_name(std::string(kRaggedTypeName));
  Tensor(tensorflow::DT_INT32, {0}).AsProtoField(proto.add_tensors());
  Variant variant = proto;
  tensorflow::DecodeUnaryVariant(&variant);
  return variant;
}

}  // namespace

absl::StatusOr<Array> host::RaggedVariant(Arrays parts) {
  tensorflow::VariantTensorData data;
  data.set_type_name(std::string(kRaggedTypeName));
  for (const Array& part : parts) *data.add_tensors() = AsTensor(part);
  Tensor result(tensorflow::DT_VARIANT, {});
  Variant& variant = result.scalar<Variant>()() = NewRaggedVariant();
  if (!variant.Decode(std::move(data)))
    return InvalidArgument("The parts of a ragged tensor do not fit together");
  return AsArray(std::move(result));
}

bool host::RaggedParts(const Array& variant, Arrays* parts) {
  tensorflow::VariantTensorData data;
  variant.as<Variant>()->Encode(&data);
  if (data.type_name() != kRaggedTypeName) return false;
  parts->clear();
  // A variant that is not decoded yet makes its tensors anew, so they are held.
  for (const Tensor& part : data.tensors()) parts->push_back(AsArray(part));
  return true;
}

absl::StatusOr<Array> host::SparseVariants(Arrays parts) {
  Tensor result(tensorflow::DT_VARIANT, {3});
  for (int i = 0; i < 3; ++i) result.flat<Variant>()(i) = AsTensor(parts[i]);
  return AsArray(std::move(result));
}

bool host::SparseParts(const Array& variants, Arrays* parts) {
  parts->clear();
  for (int i = 0; i < 3; ++i) {
    if (const Tensor* part = variants.as<Variant>()[i].get<Tensor>())
      parts->push_back(AsArray(*part));
  }
  return parts->size() == 3;
}

absl::StatusOr<Array> host::DecodeVariants(absl::string_view payload) {
  tensorflow::TensorProto proto;
  Tensor tensor;
  if (!proto.ParseFromArray(payload.data(), payload.size()) ||
      proto.dtype() != tensorflow::DT_VARIANT || !tensor.FromProto(proto))
    return MalformedTensor();
  return AsArray(std::move(tensor));
}

absl::Status host::EncodeVariants(const Array& variants, std::string* payload) {
  TFSNAP_ASSIGN(const Array whole, variants.Whole());
  tensorflow::TensorProto proto;
  AsTensor(whole).AsProtoTensorContent(&proto);
  return proto.AppendToString(payload) ? absl::OkStatus() : TensorTooLarge();
}

}  // namespace tfsnap
