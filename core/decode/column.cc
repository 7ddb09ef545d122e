#include "core/decode/column.h"

#include "absl/strings/str_join.h"
#include "core/base/host.h"

namespace tfsnap {
namespace {

void SetVector(const WireVector& vector, WireTensor* wire) {
  wire->dtype = vector.dtype;
  wire->dims.assign(1, vector.count);
  wire->count = vector.count;
  wire->content = vector.values;
  wire->typed = false;
  wire->proto = {};
}

}  // namespace

bool ParseFor(const ColumnSpec& spec, absl::string_view record,
              WireTensor* wire) {
  if (WireVector vector;
      spec.dtype != DType::kVariant && ParseRaggedVector(record, &vector)) {
    SetVector(vector, wire);
    return true;
  }
  if (!ParseTensor(record, wire)) return false;
  if (wire->dtype != DType::kVariant || spec.dtype == DType::kVariant)
    return true;
  if (WireRagged ragged; ParseRagged(*wire, &ragged) && ragged.size() == 1)
    *wire = ragged[0];
  return true;
}

absl::Status Column::ExpectRow(DType dtype, const Dims& dims) {
  if (dtype != spec_.dtype) {
    return InvalidArgument("it holds ", NameOf(dtype),
                           " where the element_spec has ", NameOf(spec_.dtype));
  }
  if (rows_ > 0 || needs_records()) {
    if (!needs_records() && dims == row_dims_) return absl::OkStatus();
    return InvalidArgument("Cannot batch tensors with different shapes: [",
                           absl::StrJoin(row_dims_, ","), "] and [",
                           absl::StrJoin(dims, ","),
                           "]. Use padded_batch, ragged_batch or pack");
  }
  row_dims_ = dims;
  Shape shape = batch_;
  shape.insert(shape.end(), dims.begin(), dims.end());
  if (!spec_.shape.Admits(shape)) {
    return InvalidArgument("it gives the shape ", shape.Text(),
                           " where the element_spec has ", spec_.shape.Text());
  }
  TFSNAP_ASSIGN(array_, NewArray(spec_.dtype, std::move(shape), pool_));
  data_ = array_.data;
  row_bytes_ = ValueBytes(spec_.dtype);
  for (const int64_t dim : dims) row_bytes_ *= dim;
  return absl::OkStatus();
}

absl::Status Column::AddString(absl::string_view bytes) {
  TFSNAP_TRY(ExpectRow(DType::kString, {}));
  host::SetString(data_, rows_++, bytes);
  return absl::OkStatus();
}

absl::StatusOr<char*> Column::AddBlank(DType dtype, const Dims& dims) {
  TFSNAP_TRY(ExpectRow(dtype, dims));
  return NextRow();
}

absl::StatusOr<char*> Column::Vacancy(DType dtype, const Dims& dims) {
  TFSNAP_TRY(ExpectRow(dtype, dims));
  return data_ + row_bytes_ * rows_;
}

bool Column::AddVector(absl::string_view record) {
  if (WireVector vector;
      ragged_.empty() && ParseRaggedVector(record, &vector) &&
      (vectors_.empty() || vector.dtype == vectors_[0].dtype)) {
    vectors_.reserve(batch_[0]);
    vectors_.push_back(vector);
    return true;
  }
  for (const WireVector& vector : vectors_)
    SetVector(vector, &ragged_.emplace_back(1)[0]);
  vectors_.clear();
  return false;
}

absl::Status Column::Add(absl::string_view record) {
  const bool stacks_ragged =
      spec_.splits != DType::kInvalid && batch_.size() == 1 && rows_ == 0;
  if (stacks_ragged && AddVector(record)) return absl::OkStatus();
  WireTensor wire;
  if (!ParseFor(spec_, record, &wire)) return MalformedTensor();
  if (stacks_ragged) {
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
  if (IsPlain(spec_.dtype)) {
    Array holder;
    TFSNAP_ASSIGN(absl::string_view values, PlainValues(wire, &holder));
    if (values.size() != row_bytes_) return MalformedTensor();
    values.copy(NextRow(), row_bytes_);
    if (row_bytes_ > 0 && !wire.typed && values.end() == record.end()) {
      record_size_ = record.size();
      header_.assign(record.begin(), values.begin());
    }
  } else if (spec_.dtype == DType::kString) {
    return PutValues(wire, data_, rows_++ * wire.count);
  } else {
    TFSNAP_ASSIGN(Array row, DecodeArray(wire));
    CopyValues(row.dtype, row.data, NextRow(), wire.count);
  }
  return absl::OkStatus();
}

absl::StatusOr<Array> Column::Finish() {
  if (!vectors_.empty()) return StackVectors(vectors_, spec_.splits, pool_);
  if (!ragged_.empty()) return StackRagged(ragged_, spec_.splits, pool_);
  if (!sparse_.empty()) return StackSparse(sparse_, pool_);
  return std::move(array_);
}

}  // namespace tfsnap
