// The collation of ragged_batch, for a column of dense rows that differ in
// shape.
#include <limits>

#include "kernels/read/decode/column.h"
#include "kernels/stream/collation.h"

namespace tfsnap {
namespace {

class RaggedStacking : public ColumnCollation {
 public:
  explicit RaggedStacking(Arguments& arguments)
      : rank_(arguments.Int(0, 253)), int32_(arguments.Flag()) {}

  absl::StatusOr<Tensor> Collate(int column, Values& values, Values&,
                                 int64_t) const override {
    const Cells& rows = values.cells();
    const Cell& first = rows[0];
    for (const Cell& row : rows) {
      bool fits =
          row.shape.dims() > rank_ && row.shape.dims() == first.shape.dims();
      for (int d = rank_ + 1; fits && d < row.shape.dims(); ++d) {
        fits = row.shape.dim_size(d) == first.shape.dim_size(d);
      }
      if (fits) continue;
      return InvalidArgument("Cannot make a ragged batch of the shapes ",
                             first.shape.DebugString(), " and ",
                             row.shape.DebugString(), " in component ", column,
                             ".");
    }
    std::vector<Tensor> parts;
    int64_t total = 0;
    for (int level = 0; level <= rank_; ++level) {
      TFSNAP_ASSIGN(parts.emplace_back(),
                    int32_ ? Splits<int32_t>(rows, level, &total)
                           : Splits<int64_t>(rows, level, &total));
    }
    Dims dims = {total};
    for (int d = rank_ + 1; d < first.shape.dims(); ++d)
      dims.push_back(first.shape.dim_size(d));
    TFSNAP_ASSIGN(parts.emplace_back(), NewTensor(first.dtype, dims));
    char* to = static_cast<char*>(parts.back().data());
    const size_t bytes = ValueBytes(first.dtype);
    for (const Cell& row : rows) {
      CopyValues(row.dtype, row.data, to, row.shape.num_elements());
      to += row.shape.num_elements() * bytes;
    }
    return RaggedVariant(std::move(parts));
  }

 private:
  // The row splits for the rows' dimension `level`; `total` is the last one.
  template <typename T>
  static absl::StatusOr<Tensor> Splits(const Cells& rows, int level,
                                       int64_t* total) {
    std::vector<T> splits = {0};
    *total = 0;
    for (const Cell& row : rows) {
      int64_t lists = 1;
      for (int d = 0; d < level; ++d) lists *= row.shape.dim_size(d);
      while (lists-- > 0) splits.push_back(*total += row.shape.dim_size(level));
    }
    if (*total > std::numeric_limits<T>::max())
      return InvalidArgument("The batch is too large for int32 row splits.");
    Tensor tensor(tensorflow::DataTypeToEnum<T>::v(),
                  {static_cast<int64_t>(splits.size())});
    std::copy(splits.begin(), splits.end(), tensor.flat<T>().data());
    return tensor;
  }

  const int rank_;
  const bool int32_;
};

}  // namespace

std::unique_ptr<ColumnCollation> ParseRaggedStacking(Arguments& arguments) {
  return std::make_unique<RaggedStacking>(arguments);
}

}  // namespace tfsnap
