// The collation of ragged_batch, for a column of dense rows that differ in
// shape.
#include <limits>

#include "core/base/host.h"
#include "core/stream/collation.h"

namespace tfsnap {
namespace {

class RaggedStacking : public ColumnCollation {
 public:
  explicit RaggedStacking(Arguments& arguments)
      : rank_(arguments.Int(0, 253)), int32_(arguments.Flag()) {}

  absl::StatusOr<Array> Collate(int column, Values& values, Values&,
                                int64_t) const override {
    const Arrays& rows = values.cells();
    const Array& first = rows[0];
    for (const Array& row : rows) {
      bool fits =
          row.shape.rank() > rank_ && row.shape.rank() == first.shape.rank();
      for (int d = rank_ + 1; fits && d < row.shape.rank(); ++d) {
        fits = row.shape[d] == first.shape[d];
      }
      if (fits) continue;
      return InvalidArgument("Cannot make a ragged batch of the shapes ",
                             first.shape.Text(), " and ", row.shape.Text(),
                             " in component ", column, ".");
    }
    Arrays parts;
    int64_t total = 0;
    for (int level = 0; level <= rank_; ++level) {
      TFSNAP_ASSIGN(parts.emplace_back(),
                    int32_ ? Splits<int32_t>(rows, level, &total)
                           : Splits<int64_t>(rows, level, &total));
    }
    Dims dims = {total};
    for (int d = rank_ + 1; d < first.shape.rank(); ++d)
      dims.push_back(first.shape[d]);
    TFSNAP_ASSIGN(parts.emplace_back(), NewArray(first.dtype, dims));
    char* to = parts.back().data;
    const size_t bytes = ValueBytes(first.dtype);
    for (const Array& row : rows) {
      CopyValues(row.dtype, row.data, to, row.shape.count());
      to += row.shape.count() * bytes;
    }
    return host::RaggedVariant(std::move(parts));
  }

 private:
  // The row splits for the rows' dimension `level`; `total` is the last one.
  template <typename T>
  static absl::StatusOr<Array> Splits(const Arrays& rows, int level,
                                      int64_t* total) {
    std::vector<T> splits = {0};
    *total = 0;
    for (const Array& row : rows) {
      int64_t lists = 1;
      for (int d = 0; d < level; ++d) lists *= row.shape[d];
      while (lists-- > 0) splits.push_back(*total += row.shape[level]);
    }
    if (*total > std::numeric_limits<T>::max())
      return InvalidArgument("The batch is too large for int32 row splits.");
    TFSNAP_ASSIGN(Array array,
                  NewArray(sizeof(T) == 4 ? DType::kInt32 : DType::kInt64,
                           {static_cast<int64_t>(splits.size())}));
    std::copy(splits.begin(), splits.end(), array.as<T>());
    return array;
  }

  const int rank_;
  const bool int32_;
};

}  // namespace

std::unique_ptr<ColumnCollation> ParseRaggedStacking(Arguments& arguments) {
  return std::make_unique<RaggedStacking>(arguments);
}

}  // namespace tfsnap
