// A batch of sparse tensors as one sparse tensor, which spares three variants
// for each row and the op that would later join them.
#include <algorithm>

#include "kernels/format/coding.h"
#include "kernels/read/decode/column.h"
#include "tensorflow/core/framework/variant.h"
#include "tensorflow/core/framework/variant_encode_decode.h"

namespace tfsnap {
namespace {

using tensorflow::Tensor;

template <typename T>
bool PutVarints(const WireTensor& wire, T* to) {
  ByteReader in(wire.packed);
  for (int64_t i = 0; i < wire.count; ++i) to[i] = in.Varint();
  return in.ok() && in.empty();
}

// TensorFlow stores a sparse tensor's parts in the typed fields of its protocol
// buffers. The usual types are read here, without building a message.
bool PutPacked(const WireTensor& wire, char* to) {
  const auto dtype = static_cast<tensorflow::DataType>(wire.dtype);
  if (dtype == tensorflow::DT_INT64)
    return PutVarints(wire, reinterpret_cast<int64_t*>(to));
  if (dtype == tensorflow::DT_INT32)
    return PutVarints(wire, reinterpret_cast<int32_t*>(to));
  if (dtype != tensorflow::DT_FLOAT && dtype != tensorflow::DT_DOUBLE)
    return false;
  const size_t size = wire.count * tensorflow::DataTypeSize(dtype);
  return wire.packed.size() == size && wire.packed.copy(to, size) == size;
}

absl::Status PutValues(const WireTensor& wire, char* to) {
  if (PutPacked(wire, to)) return absl::OkStatus();
  Tensor holder;
  if (wire.dtype == tensorflow::DT_STRING) {
    TFSNAP_ASSIGN(holder, DecodeTensor(wire));
    auto* from = holder.flat<tensorflow::tstring>().data();
    std::move(from, from + wire.count,
              reinterpret_cast<tensorflow::tstring*>(to));
    return absl::OkStatus();
  }
  TFSNAP_ASSIGN(std::string_view bytes, PlainValues(wire, &holder));
  bytes.copy(to, bytes.size());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> StackSparse(const std::vector<WireSparse>& rows,
                                   BufferPool* pool) {
  const int64_t rank = rows[0][2].count;
  const auto dtype = static_cast<tensorflow::DataType>(rows[0][1].dtype);
  const bool strings = dtype == tensorflow::DT_STRING;
  int64_t total = 0;
  for (const auto& [indices, values, shape] : rows) {
    if (indices.dtype != tensorflow::DT_INT64 || shape.dtype != indices.dtype ||
        values.dtype != dtype || values.dims.size() != 1 ||
        !(strings || tensorflow::DataTypeCanUseMemcpy(dtype)) ||
        shape.dims != Dims{rank} || indices.dims != Dims{values.count, rank}) {
      return InvalidArgument(
          "Cannot batch sparse tensors that differ in type or in rank");
    }
    total += values.count;
  }
  TFSNAP_ASSIGN(Tensor all_indices,
                pool->NewTensor(tensorflow::DT_INT64, {total, rank + 1}));
  TFSNAP_ASSIGN(Tensor all_values, pool->NewTensor(dtype, {total}));
  Tensor largest(tensorflow::DT_INT64, {rank + 1});
  int64_t* sizes = largest.flat<int64_t>().data();
  std::fill_n(sizes, rank + 1, 0);
  sizes[0] = rows.size();

  int64_t* index = all_indices.flat<int64_t>().data();
  char* value = static_cast<char*>(all_values.data());
  const size_t value_bytes =
      strings ? sizeof(tensorflow::tstring) : tensorflow::DataTypeSize(dtype);
  std::vector<int64_t> own;
  for (size_t row = 0; row < rows.size(); ++row) {
    const auto& [indices, values, shape] = rows[row];
    own.resize(std::max(indices.count, rank));
    TFSNAP_TRY(PutValues(shape, reinterpret_cast<char*>(own.data())));
    for (int64_t d = 0; d < rank; ++d)
      sizes[d + 1] = std::max(sizes[d + 1], own[d]);
    TFSNAP_TRY(PutValues(indices, reinterpret_cast<char*>(own.data())));
    for (int64_t i = 0; i < values.count; ++i) {
      *index++ = row;
      index = std::copy_n(own.data() + i * rank, rank, index);
    }
    TFSNAP_TRY(PutValues(values, value));
    value += values.count * value_bytes;
  }
  Tensor result(tensorflow::DT_VARIANT, {3});
  auto parts = result.flat<tensorflow::Variant>();
  parts(0) = std::move(all_indices);
  parts(1) = std::move(all_values);
  parts(2) = std::move(largest);
  return result;
}

}  // namespace tfsnap
