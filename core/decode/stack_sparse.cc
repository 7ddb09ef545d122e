// A batch of sparse tensors as one sparse tensor, which spares three variants
// for each row and the op that would later join them.
#include <algorithm>

#include "core/base/host.h"
#include "core/decode/column.h"

namespace tfsnap {
absl::StatusOr<Array> StackSparse(const std::vector<WireSparse>& rows,
                                  BufferPool* pool) {
  const int64_t rank = rows[0][2].count;
  const DType dtype = rows[0][1].dtype;
  const bool strings = dtype == DType::kString;
  int64_t total = 0;
  for (const auto& [indices, values, shape] : rows) {
    if (indices.dtype != DType::kInt64 || shape.dtype != indices.dtype ||
        values.dtype != dtype || values.dims.size() != 1 ||
        !(strings || IsPlain(dtype)) || shape.dims != Dims{rank} ||
        indices.dims != Dims{values.count, rank}) {
      return InvalidArgument(
          "Cannot batch sparse tensors that differ in type or in rank");
    }
    total += values.count;
  }
  TFSNAP_ASSIGN(Array all_indices,
                NewArray(DType::kInt64, {total, rank + 1}, pool));
  TFSNAP_ASSIGN(Array all_values, NewArray(dtype, {total}, pool));
  TFSNAP_ASSIGN(Array largest, NewArray(DType::kInt64, {rank + 1}));
  int64_t* sizes = largest.as<int64_t>();
  std::fill_n(sizes, rank + 1, 0);
  sizes[0] = rows.size();

  int64_t* index = all_indices.as<int64_t>();
  int64_t filled = 0;
  std::vector<int64_t> own;
  for (size_t row = 0; row < rows.size(); ++row) {
    const auto& [indices, values, shape] = rows[row];
    own.resize(std::max(indices.count, rank));
    TFSNAP_TRY(PutValues(shape, reinterpret_cast<char*>(own.data()), 0));
    for (int64_t d = 0; d < rank; ++d)
      sizes[d + 1] = std::max(sizes[d + 1], own[d]);
    TFSNAP_TRY(PutValues(indices, reinterpret_cast<char*>(own.data()), 0));
    for (int64_t i = 0; i < values.count; ++i) {
      *index++ = row;
      index = std::copy_n(own.data() + i * rank, rank, index);
    }
    TFSNAP_TRY(PutValues(values, all_values.data, filled));
    filled += values.count;
  }
  return host::SparseVariants({all_indices, all_values, largest});
}

}  // namespace tfsnap
