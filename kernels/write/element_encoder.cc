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

// A tensor or one of its rows. Making a Tensor of a small row would take longer
// than writing it.
struct Values {
  explicit Values(const Tensor& tensor, int64_t row = -1)
      : dtype(tensor.dtype()), data(tensor.data()) {
    for (int d = row >= 0; d < tensor.dims(); ++d)
      count *= dims.emplace_back(tensor.dim_size(d));
    if (row >= 0) first = row * count;
  }

  template <typename T>
  absl::Span<const T> as() const {
    return absl::Span<const T>(static_cast<const T*>(data) + first, count);
  }
  std::string_view plain() const {
    const size_t size = tensorflow::DataTypeSize(dtype);
    return {static_cast<const char*>(data) + first * size, count * size};
  }
  int64_t tokens() const {
    return dims.size() == 1 && IsTokenType(dtype) ? count
                                                  : IndexBuilder::kNotTokens;
  }

  tensorflow::DataType dtype;
  absl::InlinedVector<int64_t, 4> dims;
  int64_t first = 0, count = 1;
  const void* data;
};

void PutPlain(const Values& values, std::string* out) {
  const std::string_view content = values.plain();
  PutTensorHeader(values.dtype, values.dims, content.size(), out);
  out->append(content);
}

void PutStrings(const Values& values, std::string* out) {
  const auto all = values.as<tensorflow::tstring>();
  size_t size = 0;
  for (const auto& s : all) size += VarintSize(s.size()) + s.size();
  PutTensorHeader(values.dtype, values.dims, size, out);
  for (const auto& s : all) PutVarint(out, s.size());
  for (const auto& s : all) out->append(s.data(), s.size());
}

void PutField(char tag, std::string_view bytes, std::string* out) {
  out->push_back(tag);
  PutVarint(out, bytes.size());
  out->append(bytes);
}

// Stock spells a ragged tensor's values out as varints. It reads them as plain
// bytes just as well, and those are far faster both ways.
bool PutRagged(const Values& values, std::string* out, int64_t* tokens) {
  if (values.dtype != tensorflow::DT_VARIANT || !values.dims.empty()) {
    return false;
  }
  tensorflow::VariantTensorData data;
  values.as<tensorflow::Variant>()[0].Encode(&data);
  if (data.type_name() != kRaggedTypeName) return false;
  // Each level begins with its size, so it is put together from the inside.
  thread_local std::string message, inner;
  message.clear();
  PutField(0x0a, kRaggedTypeName, &message);
  for (const Tensor& part : data.tensors()) {
    inner.clear();
    if (part.dtype() == tensorflow::DT_STRING) {
      PutStrings(Values(part), &inner);
    } else if (tensorflow::DataTypeCanUseMemcpy(part.dtype())) {
      PutPlain(Values(part), &inner);
    } else {
      return false;
    }
    PutField(0x1a, inner, &message);
  }
  PutTensorHeader(values.dtype, {}, VarintSize(message.size()) + message.size(),
                  out);
  PutVarint(out, message.size());
  out->append(message);
  if (data.tensors_size() == 1) *tokens = Values(data.tensors(0)).tokens();
  return true;
}

absl::Status TooLarge() {
  return InvalidArgument(
      "A tensor in an element exceeds 2 GiB, the most that a record holds. "
      "Split it into several components or elements.");
}

}  // namespace

absl::Status EncodedElement::Encode(const std::vector<Tensor>& element) {
  return Put(element, -1);
}

absl::Status EncodedElement::EncodeRow(const std::vector<Tensor>& columns,
                                       int64_t row) {
  return Put(columns, row);
}

absl::Status EncodedElement::Put(const std::vector<Tensor>& tensors,
                                 int64_t row) {
  bytes_.clear();
  tokens_.clear();
  crcs_.clear();
  for (const Tensor& tensor : tensors) {
    const Values values(tensor, row);
    const size_t start = bytes_.size();
    bytes_.append(kRecordHeader, '\0');
    int64_t tokens = IndexBuilder::kNotTokens;
    if (tensorflow::DataTypeCanUseMemcpy(tensor.dtype())) {
      if (values.plain().size() > kMaxPayload) return TooLarge();
      PutPlain(values, &bytes_);
      tokens = values.tokens();
    } else if (tensor.dtype() == tensorflow::DT_STRING) {
      PutStrings(values, &bytes_);
    } else if (!PutRagged(values, &bytes_, &tokens)) {
      tensorflow::TensorProto proto;
      (row < 0 ? tensor : tensor.SubSlice(row)).AsProtoTensorContent(&proto);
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
