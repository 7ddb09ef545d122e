#include "kernels/stream/table.h"

#include <algorithm>
#include <cstring>

#include "kernels/common/buffer_pool.h"
#include "tensorflow/core/framework/resource_handle.h"
#include "tensorflow/core/framework/variant.h"

namespace tfsnap {
namespace {

template <typename T>
void CopyObjects(const char* from, char* to, int64_t count) {
  std::copy_n(reinterpret_cast<const T*>(from), count,
              reinterpret_cast<T*>(to));
}

}  // namespace

size_t ValueBytes(DataType dtype) {
  switch (dtype) {
    case tensorflow::DT_STRING:
      return sizeof(tensorflow::tstring);
    case tensorflow::DT_VARIANT:
      return sizeof(tensorflow::Variant);
    case tensorflow::DT_RESOURCE:
      return sizeof(tensorflow::ResourceHandle);
    default:
      return tensorflow::DataTypeSize(dtype);
  }
}

void CopyValues(DataType dtype, const char* from, char* to, int64_t count) {
  if (count == 0) return;
  switch (dtype) {
    case tensorflow::DT_STRING:
      return CopyObjects<tensorflow::tstring>(from, to, count);
    case tensorflow::DT_VARIANT:
      return CopyObjects<tensorflow::Variant>(from, to, count);
    case tensorflow::DT_RESOURCE:
      return CopyObjects<tensorflow::ResourceHandle>(from, to, count);
    default:
      std::memcpy(to, from, count * ValueBytes(dtype));
  }
}

absl::StatusOr<Tensor> NewTensor(DataType dtype,
                                 absl::Span<const int64_t> dims) {
  constexpr int64_t kFewValues = 1 << 10;  // Not worth the pool's lock.
  TensorShape shape;
  TFSNAP_TRY(TensorShape::BuildTensorShape(dims, &shape));
  if (shape.num_elements() <= kFewValues) return Tensor(dtype, shape);
  return BufferPool::Shared()->NewTensor(dtype, shape);
}

absl::StatusOr<Tensor> Cell::AsTensor() const {
  if (data && owner.data() == data && owner.shape() == shape) return owner;
  TFSNAP_ASSIGN(Tensor tensor, NewTensor(dtype, shape.dim_sizes()));
  CopyValues(dtype, data, static_cast<char*>(tensor.data()),
             shape.num_elements());
  return tensor;
}

Cell Cell::Rows(int64_t first, int64_t count) const {
  Cell part = *this;
  if (const int64_t rows = shape.dim_size(0)) {
    part.data += first * (shape.num_elements() / rows) * ValueBytes(dtype);
  }
  part.shape.set_dim(0, count);
  return part;
}

Cell Cell::Row(int64_t row) const {
  Cell part = Rows(row, 1);
  part.shape.RemoveDim(0);
  return part;
}

const Cells& Values::cells() {
  if (is_stacked() && cells_.empty() && size() > 0) {
    Cell row = stacked_.Row(0);
    const size_t bytes = row.shape.num_elements() * ValueBytes(row.dtype);
    cells_.reserve(size());
    for (int64_t i = 0; i < size(); ++i, row.data += bytes)
      cells_.push_back(row);
  }
  return cells_;
}

absl::StatusOr<Tensor> Values::Stack(int column) const {
  if (is_stacked()) return stacked_.owner;
  const Cell& first = cells_[0];
  for (size_t i = 1; i < cells_.size(); ++i) {
    if (cells_[i].shape == first.shape) continue;
    return InvalidArgument(
        "Cannot batch tensors with different shapes in component ", column,
        ". First element had shape ", first.shape.DebugString(),
        " and element ", i, " had shape ", cells_[i].shape.DebugString(),
        ". Use padded_batch or ragged_batch.");
  }
  auto dims = first.shape.dim_sizes();
  dims.insert(dims.begin(), size());
  TFSNAP_ASSIGN(Tensor stacked, NewTensor(first.dtype, dims));
  const int64_t count = first.shape.num_elements();
  const size_t bytes = count * ValueBytes(first.dtype);
  char* to = static_cast<char*>(stacked.data());
  for (const Cell& cell : cells_) {
    CopyValues(first.dtype, cell.data, to, count);
    to += bytes;
  }
  return stacked;
}

absl::StatusOr<Tensor> Values::Shapes() const {
  const Cell first = (*this)[0];
  const int rank = first.shape.dims();
  Tensor shapes(tensorflow::DT_INT64, {size(), rank});
  int64_t* to = shapes.flat<int64_t>().data();
  for (int64_t i = 0; i < size(); ++i) {
    const TensorShape& shape = is_stacked() ? first.shape : cells_[i].shape;
    if (shape.dims() != rank) return InvalidArgument("The ranks differ.");
    for (int d = 0; d < rank; ++d) *to++ = shape.dim_size(d);
  }
  return shapes;
}

Cells ElementOf(const Table& table, int64_t i) {
  Cells element;
  element.reserve(table.size());
  for (const Values& column : table) {
    element.push_back(column.present() ? column[i] : Cell());
  }
  return element;
}

Table TableOf(absl::Span<const Cells* const> elements,
              const std::vector<bool>& wanted) {
  Table table(wanted.size());
  for (size_t c = 0; c < wanted.size(); ++c) {
    if (!wanted[c]) continue;
    Cells cells;
    cells.reserve(elements.size());
    for (const Cells* element : elements) cells.push_back((*element)[c]);
    table[c] = Values(std::move(cells));
  }
  return table;
}

}  // namespace tfsnap
