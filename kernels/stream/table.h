// The values of some elements, column by column.
#ifndef TFSNAP_KERNELS_STREAM_TABLE_H_
#define TFSNAP_KERNELS_STREAM_TABLE_H_

#include <vector>

#include "absl/types/span.h"
#include "kernels/format/status.h"
#include "tensorflow/core/framework/tensor.h"

namespace tfsnap {

using tensorflow::DataType;
using tensorflow::Tensor;
using tensorflow::TensorShape;

// The bytes that one value takes in a tensor, also for strings and variants.
size_t ValueBytes(DataType dtype);
void CopyValues(DataType dtype, const char* from, char* to, int64_t count);
absl::StatusOr<Tensor> NewTensor(DataType dtype,
                                 absl::Span<const int64_t> dims);

// One tensor of one element, which may lie in a larger tensor or in a read.
struct Cell {
  Cell() = default;
  explicit Cell(Tensor tensor)
      : dtype(tensor.dtype()),
        shape(tensor.shape()),
        data(static_cast<const char*>(tensor.data())),
        owner(std::move(tensor)) {}

  // Copies the values only if they are not a whole tensor already.
  absl::StatusOr<Tensor> AsTensor() const;
  // The part at one index of the first dimension, or at a range of them.
  Cell Row(int64_t row) const;
  Cell Rows(int64_t first, int64_t count) const;

  DataType dtype = tensorflow::DT_INVALID;
  TensorShape shape;
  const char* data = nullptr;
  // Empty if the values lie in a read, which the element's Ref keeps alive.
  Tensor owner;
};

using Cells = std::vector<Cell>;

// One column of a table: a cell for each element, or one tensor for them all.
class Values {
 public:
  Values() = default;  // Of a column that was not asked for.
  explicit Values(Cells cells) : cells_(std::move(cells)) {}
  explicit Values(Tensor stacked) : stacked_(std::move(stacked)) {}

  bool present() const { return size() > 0; }
  int64_t size() const {
    return is_stacked() ? stacked_.shape.dim_size(0) : cells_.size();
  }
  Cell operator[](int64_t i) const {
    return is_stacked() ? stacked_.Row(i) : cells_[i];
  }
  const Cells& cells();

  // Fails unless all the cells have one shape. `column` is for the message.
  absl::StatusOr<Tensor> Stack(int column) const;
  // A matrix with each cell's shape. Fails unless they have one rank.
  absl::StatusOr<Tensor> Shapes() const;

 private:
  bool is_stacked() const { return stacked_.dtype != tensorflow::DT_INVALID; }

  Cell stacked_;
  Cells cells_;
};

using Table = std::vector<Values>;

// One element of a table. A column that is absent gives an empty cell.
Cells ElementOf(const Table& table, int64_t i);
// The opposite, for the columns that are wanted.
Table TableOf(absl::Span<const Cells* const> elements,
              const std::vector<bool>& wanted);

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_STREAM_TABLE_H_
