// A batch of ragged tensors as one ragged tensor, which spares a variant for
// each row and the op that would later join them.
#include <limits>

#include "kernels/format/coding.h"
#include "kernels/read/decode/column.h"
#include "tensorflow/core/framework/tensor.pb.h"
#include "tensorflow/core/framework/variant.h"
#include "tensorflow/core/framework/variant_op_registry.h"
#include "tensorflow/core/framework/variant_tensor_data.h"

namespace tfsnap {
namespace {

using tensorflow::DataType;
using tensorflow::Tensor;

absl::Status Mismatch() {
  return InvalidArgument(
      "Cannot batch ragged tensors that differ in type, in rank or in their "
      "inner dimensions");
}

// How many rows the level `depth` of a ragged tensor has.
int64_t RowsAt(const WireRagged& ragged, size_t depth) {
  return ragged[depth].dims[0] - (depth + 1 < ragged.size());
}

template <typename T>
absl::StatusOr<Tensor> JoinSplits(const std::vector<WireRagged>& rows,
                                  size_t depth) {
  std::vector<T> joined = {0};
  Tensor holder;
  for (const WireRagged& row : rows) {
    const int64_t base = joined.back(), below = RowsAt(row, depth);
    if (below > std::numeric_limits<T>::max() - base) {
      return InvalidArgument("The batch is too large for int32 row splits");
    }
    if (depth == 0) {
      joined.push_back(base + below);
      continue;
    }
    const WireTensor& splits = row[depth - 1];
    if (splits.dtype != tensorflow::DataTypeToEnum<T>::v()) return Mismatch();
    TFSNAP_ASSIGN(std::string_view bytes, PlainValues(splits, &holder));
    for (size_t at = sizeof(T); at < bytes.size(); at += sizeof(T)) {
      const T split = Load<T>(&bytes[at]);
      if (split > below || split < joined.back() - base) break;
      joined.push_back(base + split);
    }
    if (joined.back() != base + below) {
      return DataLoss("a ragged tensor's row splits do not fit its values");
    }
  }
  Tensor tensor(tensorflow::DataTypeToEnum<T>::v(),
                {static_cast<int64_t>(joined.size())});
  std::copy(joined.begin(), joined.end(), tensor.flat<T>().data());
  return tensor;
}

absl::StatusOr<Tensor> JoinValues(const std::vector<WireRagged>& rows,
                                  BufferPool* pool) {
  const WireTensor& first = rows[0].back();
  const auto dtype = static_cast<DataType>(first.dtype);
  const bool plain = tensorflow::DataTypeCanUseMemcpy(dtype);
  if (!plain && dtype != tensorflow::DT_STRING) return Mismatch();
  Dims dims = first.dims;
  dims[0] = 0;
  for (const WireRagged& row : rows) {
    const Dims& each = row.back().dims;
    if (row.back().dtype != first.dtype ||
        !std::equal(each.begin() + 1, each.end(), dims.begin() + 1,
                    dims.end()) ||
        __builtin_add_overflow(dims[0], each[0], &dims[0])) {
      return Mismatch();
    }
  }
  tensorflow::TensorShape shape;
  TFSNAP_TRY(tensorflow::TensorShape::BuildTensorShape(dims, &shape));
  TFSNAP_ASSIGN(Tensor values, pool->NewTensor(dtype, shape));
  char* bytes = static_cast<char*>(values.data());
  auto* strings = static_cast<tensorflow::tstring*>(values.data());
  Tensor holder;
  for (const WireRagged& row : rows) {
    if (plain) {
      TFSNAP_ASSIGN(std::string_view from, PlainValues(row.back(), &holder));
      bytes += from.copy(bytes, from.size());
    } else {
      TFSNAP_ASSIGN(holder, DecodeTensor(row.back()));
      auto* from = static_cast<tensorflow::tstring*>(holder.data());
      strings = std::move(from, from + holder.NumElements(), strings);
    }
  }
  return values;
}

// The class lives in a library that ops do not link, so the registry makes one.
tensorflow::Variant NewRaggedVariant() {
  tensorflow::VariantTensorDataProto proto;
  proto.set_type_name(std::string(kRaggedTypeName));
  Tensor(tensorflow::DT_INT32, {0}).AsProtoField(proto.add_tensors());
  tensorflow::Variant variant = proto;
  tensorflow::DecodeUnaryVariant(&variant);
  return variant;
}

}  // namespace

absl::StatusOr<Tensor> StackRagged(const std::vector<WireRagged>& rows,
                                   DataType splits, BufferPool* pool) {
  const size_t levels = rows[0].size();
  for (const WireRagged& row : rows) {
    if (row.size() != levels) return Mismatch();
    for (size_t depth = 0; depth < levels; ++depth) {
      if (row[depth].dims.empty() || RowsAt(row, depth) < 0) return Mismatch();
    }
  }
  std::vector<Tensor> parts;
  for (size_t depth = 0; depth < levels; ++depth) {
    TFSNAP_ASSIGN(parts.emplace_back(), splits == tensorflow::DT_INT32
                                            ? JoinSplits<int32_t>(rows, depth)
                                            : JoinSplits<int64_t>(rows, depth));
  }
  TFSNAP_ASSIGN(parts.emplace_back(), JoinValues(rows, pool));
  return RaggedVariant(std::move(parts));
}

absl::StatusOr<Tensor> RaggedVariant(std::vector<Tensor> parts) {
  tensorflow::VariantTensorData data;
  data.set_type_name(std::string(kRaggedTypeName));
  for (Tensor& part : parts) *data.add_tensors() = std::move(part);
  Tensor result(tensorflow::DT_VARIANT, {});
  tensorflow::Variant& variant = result.scalar<tensorflow::Variant>()();
  variant = NewRaggedVariant();
  if (!variant.Decode(std::move(data))) return Mismatch();
  return result;
}

}  // namespace tfsnap
