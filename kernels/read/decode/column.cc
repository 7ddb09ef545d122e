#include "kernels/read/decode/column.h"

#include "absl/strings/str_join.h"
#include "tensorflow/core/framework/tensor.pb.h"
#include "tensorflow/core/framework/variant.h"

namespace tfsnap {
namespace {

using tensorflow::DataType;
using tensorflow::Tensor;

absl::Status Malformed() { return DataLoss("a record is not a valid tensor"); }

template <typename T>
void MoveRow(Tensor& row, int64_t n, Tensor* batch) {
  T* from = row.flat<T>().data();
  std::move(from, from + row.NumElements(),
            batch->flat<T>().data() + n * row.NumElements());
}

// Batches use their strings again. `assign` would reallocate one that shrinks,
// which is then too small for the next batch.
void Assign(std::string_view text, tensorflow::tstring* to) {
  constexpr size_t kAlwaysKept = 1 << 10;
  if (to->type() != tensorflow::tstring::LARGE ||
      to->capacity() < text.size() ||
      to->capacity() > std::max(4 * text.size(), kAlwaysKept)) {
    to->assign(text.data(), text.size());
    return;
  }
  auto& large = reinterpret_cast<TF_TString*>(to)->u.large;
  large.size = TF_TString_ToInternalSizeT(text.size(), TF_TSTR_LARGE);
  large.ptr[text.copy(large.ptr, text.size())] = '\0';
}

}  // namespace

bool ParseFor(const ColumnSpec& spec, std::string_view record,
              WireTensor* wire) {
  if (!ParseTensor(record, wire)) return false;
  if (wire->dtype != tensorflow::DT_VARIANT ||
      spec.dtype == tensorflow::DT_VARIANT)
    return true;
  if (WireRagged ragged; ParseRagged(*wire, &ragged) && ragged.size() == 1)
    *wire = ragged[0];
  return true;
}

absl::StatusOr<Tensor> DecodeTensor(const WireTensor& wire) {
  tensorflow::TensorProto proto;
  Tensor tensor;
  // FromProto aborts on a type that it does not know.
  const auto dtype = static_cast<DataType>(wire.dtype);
  if (!(tensorflow::DataTypeCanUseMemcpy(dtype) ||
        dtype == tensorflow::DT_STRING || dtype == tensorflow::DT_VARIANT) ||
      !proto.ParseFromArray(wire.proto.data(), wire.proto.size()) ||
      !tensor.FromProto(proto) || tensor.NumElements() != wire.count) {
    return Malformed();
  }
  return tensor;
}

absl::StatusOr<std::string_view> PlainValues(const WireTensor& wire,
                                             Tensor* holder) {
  const auto dtype = static_cast<DataType>(wire.dtype);
  if (!tensorflow::DataTypeCanUseMemcpy(dtype)) return Malformed();
  if (wire.typed) {
    TFSNAP_ASSIGN(*holder, DecodeTensor(wire));
    return holder->tensor_data();
  }
  const size_t size = wire.count * tensorflow::DataTypeSize(dtype);
  if (wire.content.size() != size) return Malformed();
  return wire.content;
}

absl::Status Column::ExpectRow(int dtype, const Dims& dims) {
  if (dtype != spec_.dtype) {
    return InvalidArgument(
        "it holds ",
        tensorflow::DataType_IsValid(dtype) && dtype > 0
            ? tensorflow::DataTypeString(static_cast<DataType>(dtype))
            : "an unknown type",
        " where the element_spec has ",
        tensorflow::DataTypeString(spec_.dtype));
  }
  if (rows_ > 0 || needs_records()) {
    if (!needs_records() && dims == row_dims_) return absl::OkStatus();
    return InvalidArgument("Cannot batch tensors with different shapes: [",
                           absl::StrJoin(row_dims_, ","), "] and [",
                           absl::StrJoin(dims, ","),
                           "]. Use padded_batch, ragged_batch or pack");
  }
  row_dims_ = dims;
  Dims all = batch_;
  all.insert(all.end(), dims.begin(), dims.end());
  tensorflow::TensorShape shape;
  TFSNAP_TRY(tensorflow::TensorShape::BuildTensorShape(all, &shape));
  if (!spec_.shape.IsCompatibleWith(shape)) {
    return InvalidArgument("it gives the shape ", shape.DebugString(),
                           " where the element_spec has ",
                           spec_.shape.DebugString());
  }
  TFSNAP_ASSIGN(tensor_, pool_->NewTensor(spec_.dtype, shape));
  data_ = static_cast<char*>(tensor_.data());
  row_bytes_ = tensorflow::DataTypeSize(spec_.dtype);
  for (const int64_t dim : dims) row_bytes_ *= dim;
  return absl::OkStatus();
}

absl::StatusOr<char*> Column::AddBlank(int dtype, const Dims& dims) {
  TFSNAP_TRY(ExpectRow(dtype, dims));
  return NextRow();
}

absl::StatusOr<char*> Column::Vacancy(int dtype, const Dims& dims) {
  TFSNAP_TRY(ExpectRow(dtype, dims));
  return data_ + row_bytes_ * rows_;
}

absl::Status Column::AddStrings(const WireTensor& wire) {
  absl::InlinedVector<std::string_view, 4> strings;
  if (!ParseStrings(wire, &strings)) return Malformed();
  auto* to =
      reinterpret_cast<tensorflow::tstring*>(data_) + rows_++ * wire.count;
  for (const std::string_view s : strings) Assign(s, to++);
  return absl::OkStatus();
}

absl::Status Column::Add(std::string_view record) {
  WireTensor wire;
  if (!ParseFor(spec_, record, &wire)) return Malformed();
  if (spec_.splits != tensorflow::DT_INVALID && batch_.size() == 1 &&
      rows_ == 0) {
    ragged_.reserve(batch_[0]);
    if (ParseRagged(wire, &ragged_.emplace_back())) return absl::OkStatus();
    ragged_.pop_back();
  }
  if (spec_.sparse && batch_.size() == 1 && rows_ == 0) {
    sparse_.reserve(batch_[0]);
    if (ParseSparse(wire, &sparse_.emplace_back())) return absl::OkStatus();
    sparse_.pop_back();
  }
  TFSNAP_TRY(ExpectRow(wire.dtype, wire.dims));
  if (tensorflow::DataTypeCanUseMemcpy(spec_.dtype)) {
    Tensor holder;
    TFSNAP_ASSIGN(std::string_view values, PlainValues(wire, &holder));
    if (values.size() != row_bytes_) return Malformed();
    values.copy(NextRow(), row_bytes_);
    if (row_bytes_ > 0 && !wire.typed && values.end() == record.end()) {
      record_size_ = record.size();
      header_.assign(record.begin(), values.begin());
    }
  } else if (spec_.dtype == tensorflow::DT_STRING && !wire.typed) {
    return AddStrings(wire);
  } else {
    TFSNAP_ASSIGN(Tensor row, DecodeTensor(wire));
    if (spec_.dtype == tensorflow::DT_STRING) {
      MoveRow<tensorflow::tstring>(row, rows_++, &tensor_);
    } else {
      MoveRow<tensorflow::Variant>(row, rows_++, &tensor_);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Column::Finish() {
  if (!ragged_.empty()) return StackRagged(ragged_, spec_.splits, pool_);
  if (!sparse_.empty()) return StackSparse(sparse_, pool_);
  return std::move(tensor_);
}

}  // namespace tfsnap
