#include "core/write/element_encoder.h"

#include "absl/algorithm/container.h"
#include "core/base/host.h"
#include "core/format/block_index.h"
#include "core/format/record.h"
#include "core/format/tensor_values.h"
#include "core/order/random.h"

namespace tfsnap {

namespace {

int64_t TokensIn(const Array& array) {
  return array.shape.rank() == 1 && IsTokenType(array.dtype)
             ? array.shape[0]
             : IndexBuilder::kNotTokens;
}

bool HoldsValues(const Array& array) {
  return IsPlain(array.dtype) || array.dtype == DType::kString;
}

}  // namespace

void EncodedElement::Clear() {
  bytes_.clear();
  tokens_.clear();
  crcs_.clear();
}

size_t EncodedElement::BeginRecord() {
  bytes_.append(kRecordHeader, '\0');
  return bytes_.size() - kRecordHeader;
}

absl::Status EncodedElement::EndRecord(size_t start, int64_t tokens) {
  const size_t size = bytes_.size() - start - kRecordHeader;
  if (size > kMaxPayload) return TensorTooLarge();
  bytes_.append(kRecordFooter, '\0');
  crcs_.push_back(SealRecord(&bytes_[start], size));
  tokens_.push_back(tokens);
  return absl::OkStatus();
}

absl::Status EncodedElement::Add(const Array& array) {
  if (array.dtype == DType::kVariant && array.shape.empty() &&
      host::RaggedParts(array, &parts_) &&
      absl::c_all_of(parts_, HoldsValues)) {
    const absl::Status status = AddRagged(parts_);
    parts_.clear();
    return status;
  }
  const size_t start = BeginRecord();
  if (!HoldsValues(array)) {
    TFSNAP_TRY(host::EncodeVariants(array, &bytes_));
  } else if (IsPlain(array.dtype) && array.bytes() > kMaxPayload) {
    return TensorTooLarge();
  } else {
    PutArray(array, &bytes_);
  }
  return EndRecord(start, TokensIn(array));
}

absl::Status EncodedElement::AddRagged(absl::Span<const Array> parts) {
  const size_t start = BeginRecord(),
               size = VariantSize(kRaggedTypeName, parts);
  PutTensorHeader(DType::kVariant, {}, VarintSize(size) + size, &bytes_);
  PutVarint(&bytes_, size);
  PutVariant(kRaggedTypeName, parts, &bytes_);
  return EndRecord(
      start, parts.size() == 1 ? TokensIn(parts[0]) : IndexBuilder::kNotTokens);
}

absl::Status EncodedElement::Encode(absl::Span<const Array> element) {
  Clear();
  for (const Array& array : element) TFSNAP_TRY(Add(array));
  return absl::OkStatus();
}

uint64_t EncodedElement::ExtendHash(uint64_t hash) const {
  for (const uint32_t crc : crcs_) hash = Scramble(hash ^ crc);
  return hash;
}

}  // namespace tfsnap
