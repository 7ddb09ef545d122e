#include "core/stream/table.h"

#include <algorithm>
#include <cstring>

namespace tfsnap {
const Arrays& Values::cells() {
  if (is_stacked() && cells_.empty() && size() > 0) {
    Array row = stacked_->Row(0);
    const size_t bytes = row.shape.count() * ValueBytes(row.dtype);
    cells_.reserve(size());
    for (int64_t i = 0; i < size(); ++i, row.data += bytes)
      cells_.push_back(row);
  }
  return cells_;
}

absl::StatusOr<Array> Values::Stack(int column) const {
  if (is_stacked()) return stacked_->Whole();
  const Array& first = cells_[0];
  for (size_t i = 1; i < cells_.size(); ++i) {
    if (cells_[i].shape == first.shape) continue;
    return InvalidArgument(
        "Cannot batch tensors with different shapes in component ", column,
        ". First element had shape ", first.shape.Text(), " and element ", i,
        " had shape ", cells_[i].shape.Text(),
        ". Use padded_batch or ragged_batch.");
  }
  Shape dims = first.shape;
  dims.insert(dims.begin(), size());
  TFSNAP_ASSIGN(Array stacked, NewArray(first.dtype, dims));
  const int64_t count = first.shape.count();
  const size_t bytes = count * ValueBytes(first.dtype);
  char* to = stacked.data;
  for (const Array& cell : cells_) {
    CopyValues(first.dtype, cell.data, to, count);
    to += bytes;
  }
  return stacked;
}

absl::StatusOr<Array> Values::Shapes() const {
  const Array first = (*this)[0];
  const int rank = first.shape.rank();
  TFSNAP_ASSIGN(Array shapes, NewArray(DType::kInt64, {size(), rank}));
  int64_t* to = shapes.as<int64_t>();
  for (int64_t i = 0; i < size(); ++i) {
    const Shape& shape = is_stacked() ? first.shape : cells_[i].shape;
    if (shape.rank() != rank) return InvalidArgument("The ranks differ.");
    for (int d = 0; d < rank; ++d) *to++ = shape[d];
  }
  return shapes;
}

Arrays ElementOf(const Table& table, int64_t i) {
  Arrays element;
  element.reserve(table.size());
  for (const Values& column : table) {
    element.push_back(column.present() ? column[i] : Array());
  }
  return element;
}

Table TableOf(absl::Span<const Arrays* const> elements,
              const std::vector<bool>& wanted) {
  Table table(wanted.size());
  for (size_t c = 0; c < wanted.size(); ++c) {
    if (!wanted[c]) continue;
    Arrays cells;
    cells.reserve(elements.size());
    for (const Arrays* element : elements) cells.push_back((*element)[c]);
    table[c] = Values(std::move(cells));
  }
  return table;
}

}  // namespace tfsnap
