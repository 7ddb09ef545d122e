#include "kernels/write/element_encoder.h"

#include "kernels/format/block_index.h"
#include "kernels/format/random.h"
#include "kernels/format/record.h"
#include "kernels/format/tensor_wire.h"
#include "tensorflow/core/framework/tensor.pb.h"
#include "tensorflow/core/framework/variant.h"
#include "tensorflow/core/framework/variant_tensor_data.h"

namespace tfsnap {
namespace {

using tensorflow::Tensor;

void PutPlain(const Tensor& tensor, std::string* out) {
  const auto content = tensor.tensor_data();
  PutTensorHeader(tensor.dtype(), tensor.shape().dim_sizes(), content.size(),
                  out);
  out->append(content.data(), content.size());
}

void PutStrings(const Tensor& tensor, std::string* out) {
  const auto strings = tensor.flat<tensorflow::tstring>();
  const absl::Span<const tensorflow::tstring> all(strings.data(),
                                                  strings.size());
  size_t size = 0;
  for (const auto& s : all) size += VarintSize(s.size()) + s.size();
  PutTensorHeader(tensor.dtype(), tensor.shape().dim_sizes(), size, out);
  for (const auto& s : all) PutVarint(out, s.size());
  for (const auto& s : all) out->append(s.data(), s.size());
}

int64_t TokensIn(const Tensor& tensor) {
  return tensor.dims() == 1 && IsTokenType(tensor.dtype())
             ? tensor.NumElements()
             : IndexBuilder::kNotTokens;
}

void PutField(char tag, std::string_view bytes, std::string* out) {
  out->push_back(tag);
  PutVarint(out, bytes.size());
  out->append(bytes);
}

// Stock spells a ragged tensor's values out as varints. It reads them as plain
// bytes just as well, and those are far faster both ways.
bool PutRagged(const Tensor& tensor, std::string* out, int64_t* tokens) {
  if (tensor.dtype() != tensorflow::DT_VARIANT || tensor.dims() != 0) {
    return false;
  }
  tensorflow::VariantTensorData data;
  tensor.scalar<tensorflow::Variant>()().Encode(&data);
  if (data.type_name() != kRaggedTypeName) return false;
  // Each level begins with its size, so it is put together from the inside.
  thread_local std::string message, inner;
  message.clear();
  PutField(0x0a, kRaggedTypeName, &message);
  for (const Tensor& part : data.tensors()) {
    inner.clear();
    if (part.dtype() == tensorflow::DT_STRING) {
      PutStrings(part, &inner);
    } else if (tensorflow::DataTypeCanUseMemcpy(part.dtype())) {
      PutPlain(part, &inner);
    } else {
      return false;
    }
    PutField(0x1a, inner, &message);
  }
  PutTensorHeader(tensor.dtype(), {},
                  VarintSize(message.size()) + message.size(), out);
  PutVarint(out, message.size());
  out->append(message);
  if (data.tensors_size() == 1) *tokens = TokensIn(data.tensors(0));
  return true;
}

absl::Status TooLarge() {
  return InvalidArgument(
      "A tensor in an element exceeds 2 GiB, the most that a record holds. "
      "Split it into several components or elements.");
}

}  // namespace

absl::Status EncodedElement::Encode(const std::vector<Tensor>& element) {
  bytes_.clear();
  tokens_.clear();
  crcs_.clear();
  for (const Tensor& tensor : element) {
    const size_t start = bytes_.size();
    bytes_.append(kRecordHeader, '\0');
    int64_t tokens = IndexBuilder::kNotTokens;
    if (tensorflow::DataTypeCanUseMemcpy(tensor.dtype())) {
      if (tensor.TotalBytes() > kMaxPayload) return TooLarge();
      PutPlain(tensor, &bytes_);
      tokens = TokensIn(tensor);
    } else if (tensor.dtype() == tensorflow::DT_STRING) {
      PutStrings(tensor, &bytes_);
    } else if (!PutRagged(tensor, &bytes_, &tokens)) {
      tensorflow::TensorProto proto;
      tensor.AsProtoTensorContent(&proto);
      if (!proto.AppendToString(&bytes_)) return TooLarge();
    }
    const size_t size = bytes_.size() - start - kRecordHeader;
    if (size > kMaxPayload) return TooLarge();
    bytes_.append(kRecordFooter, '\0');
    crcs_.push_back(SealRecord(&bytes_[start], size));
    tokens_.push_back(tokens);
  }
  return absl::OkStatus();
}

uint64_t EncodedElement::ExtendHash(uint64_t hash) const {
  for (const uint32_t crc : crcs_) hash = Scramble(hash ^ crc);
  return hash;
}

}  // namespace tfsnap
