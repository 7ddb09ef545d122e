#include "core/stream/table.h"

#include <algorithm>
#include <cstring>

#include "core/base/host.h"
#include "core/base/size_of.h"

namespace tfsnap {
namespace {

absl::Status UnfitShapes() {
  return InvalidArgument("The rows' shapes do not fit their values.");
}

bool IsMatrixOfInt64(const Array& array) {
  return array.dtype == DType::kInt64 && array.shape.rank() == 2;
}

}  // namespace

absl::StatusOr<Values> Values::OfUneven(Array values, const Array& shapes) {
  if (!IsMatrixOfInt64(shapes) || values.shape.empty()) return UnfitShapes();
  const int64_t count = shapes.shape[0], rank = shapes.shape[1];
  if (values.shape.rank() > 1)
    return values.shape[0] == count
               ? absl::StatusOr<Values>(Values(std::move(values)))
               : UnfitShapes();
  Arrays cells;
  cells.reserve(count);
  int64_t used = 0;
  for (const int64_t* sizes = shapes.as<int64_t>(); SizeOf(cells) < count;
       sizes += rank) {
    int64_t size = 1;
    for (int d = 0; d < rank; ++d) {
      if (sizes[d] < 0 || __builtin_mul_overflow(size, sizes[d], &size))
        return UnfitShapes();
    }
    if (size > values.shape[0] - used) return UnfitShapes();
    cells.push_back(values.Rows(used, size));
    cells.back().shape.assign(sizes, sizes + rank);
    cells.back().is_whole = false;
    used += size;
  }
  return Values(std::move(cells));
}

absl::StatusOr<Values> Values::OfSparse(Array batch, Array shapes) {
  Arrays parts;
  if (!IsMatrixOfInt64(shapes) || batch.shape != Shape{3} ||
      !host::SparseParts(batch, &parts) || !IsMatrixOfInt64(parts[0]) ||
      parts[0].shape[1] != shapes.shape[1] + 1 ||
      parts[1].shape != Shape{parts[0].shape[0]})
    return UnfitShapes();
  const int64_t count = shapes.shape[0], entries = parts[0].shape[0],
                width = parts[0].shape[1];
  std::vector<int64_t> starts = {0};
  for (int64_t row = 0, end = 0; row < count; ++row) {
    while (end < entries && parts[0].as<int64_t>()[end * width] == row) ++end;
    starts.push_back(end);
  }
  if (starts.back() != entries) return UnfitShapes();
  Values self;
  self.sparse_ =
      std::make_shared<Sparse>(Sparse{std::move(batch), parts[0], parts[1],
                                      std::move(shapes), std::move(starts)});
  return self;
}

Array Values::Sparse::Row(int64_t i) const {
  const auto allocated = [](absl::StatusOr<Array> array) {
    if (!array.ok()) throw std::bad_alloc();
    return *std::move(array);
  };
  const int64_t count = starts[i + 1] - starts[i], rank = shapes.shape[1];
  const Array own = allocated(NewArray(DType::kInt64, {count, rank}));
  for (int64_t entry = 0; entry < count; ++entry) {
    std::copy_n(indices.as<int64_t>() + (starts[i] + entry) * (rank + 1) + 1,
                rank, own.as<int64_t>() + entry * rank);
  }
  return allocated(host::SparseVariants(
      {own, allocated(values.Rows(starts[i], count).Whole()),
       allocated(shapes.Row(i).Whole())}));
}

const Arrays& Values::cells() {
  while (sparse_ && SizeOf(cells_) < size())
    cells_.push_back(sparse_->Row(cells_.size()));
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
  if (sparse_) return Values(Values(*this).cells()).Stack(column);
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
  return Joined(std::move(dims));
}

absl::StatusOr<Array> Values::EndToEnd() const {
  int64_t total = 0;
  bool is_even = true;
  for (const Array& cell : cells_) {
    total += cell.shape.count();
    is_even &= cell.shape == cells_[0].shape;
  }
  return is_even ? Stack(0) : Joined({total});
}

absl::StatusOr<Array> Values::Joined(Shape shape) const {
  TFSNAP_ASSIGN(Array joined, NewArray(cells_[0].dtype, std::move(shape)));
  const size_t bytes = ValueBytes(joined.dtype);
  char* to = joined.data;
  for (const Array& cell : cells_) {
    const int64_t count = cell.shape.count();
    CopyValues(joined.dtype, cell.data, to, count);
    to += count * bytes;
  }
  return joined;
}

absl::StatusOr<Array> Values::Shapes() const {
  const Array first = (*this)[0];
  const int rank = first.shape.rank();
  TFSNAP_ASSIGN(Array shapes, NewArray(DType::kInt64, {size(), rank}));
  int64_t* to = shapes.as<int64_t>();
  for (int64_t i = 0; i < size(); ++i) {
    const Shape& shape = cells_.empty() ? first.shape : cells_[i].shape;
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
