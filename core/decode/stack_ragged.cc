// A batch of ragged tensors as one ragged tensor, which spares a variant for
// each row and the op that would later join them.
#include <limits>

#include "core/base/coding.h"
#include "core/base/host.h"
#include "core/base/size_of.h"
#include "core/decode/column.h"

namespace tfsnap {
namespace {

absl::Status Mismatch() {
  return InvalidArgument(
      "Cannot batch ragged tensors that differ in type, in rank or in their "
      "inner dimensions");
}

absl::Status TooManyForSplits() {
  return InvalidArgument("The batch is too large for int32 row splits");
}

// How many rows the level `depth` of a ragged tensor has.
int64_t RowsAt(const WireRagged& ragged, size_t depth) {
  return ragged[depth].dims[0] - (depth + 1 < ragged.size());
}

template <typename T>
absl::StatusOr<Array> JoinSplits(const std::vector<WireRagged>& rows,
                                 size_t depth, DType dtype) {
  std::vector<T> joined = {0};
  joined.reserve(rows.size() + 1);
  Array holder;
  for (const WireRagged& row : rows) {
    const int64_t base = joined.back(), below = RowsAt(row, depth);
    if (below > std::numeric_limits<T>::max() - base) return TooManyForSplits();
    if (depth == 0) {
      joined.push_back(base + below);
      continue;
    }
    const WireTensor& splits = row[depth - 1];
    if (splits.dtype != dtype) return Mismatch();
    TFSNAP_ASSIGN(absl::string_view bytes, PlainValues(splits, &holder));
    for (size_t at = sizeof(T); at < bytes.size(); at += sizeof(T)) {
      const T split = Load<T>(&bytes[at]);
      if (split > below || split < joined.back() - base) break;
      joined.push_back(base + split);
    }
    if (joined.back() != base + below) {
      return DataLoss("a ragged tensor's row splits do not fit its values");
    }
  }
  TFSNAP_ASSIGN(Array array,
                NewArray(dtype, {static_cast<int64_t>(joined.size())}));
  std::copy(joined.begin(), joined.end(), array.as<T>());
  return array;
}

absl::StatusOr<Array> JoinValues(const std::vector<WireRagged>& rows,
                                 BufferPool* pool) {
  const WireTensor& first = rows[0].back();
  const DType dtype = first.dtype;
  if (!IsPlain(dtype) && dtype != DType::kString) return Mismatch();
  Dims dims = first.dims;
  dims[0] = 0;
  for (const WireRagged& row : rows) {
    const Dims& each = row.back().dims;
    if (row.back().dtype != first.dtype ||
        !std::equal(each.begin() + 1, each.end(), dims.begin() + 1,
                    dims.end()) ||
        __builtin_add_overflow(dims[0], each[0], &dims[0])) {
      return Mismatch();
    }
  }
  TFSNAP_ASSIGN(Array values, NewArray(dtype, dims, pool));
  int64_t filled = 0;
  for (const WireRagged& row : rows) {
    TFSNAP_TRY(PutValues(row.back(), values.data, filled));
    filled += row.back().count;
  }
  return values;
}

}  // namespace

absl::StatusOr<Array> StackVectors(const std::vector<WireVector>& rows,
                                   DType splits, BufferPool* pool) {
  TFSNAP_ASSIGN(Array starts, NewArray(splits, {SizeOf(rows) + 1}));
  int64_t count = 0;
  for (size_t i = 0;; count += rows[i++].count) {
    if (splits == DType::kInt64) {
      starts.as<int64_t>()[i] = count;
    } else if ((starts.as<int32_t>()[i] = count) != count) {
      return TooManyForSplits();
    }
    if (i == rows.size()) break;
  }
  TFSNAP_ASSIGN(Array values, NewArray(rows[0].dtype, {count}, pool));
  char* to = values.data;
  for (const WireVector& row : rows)
    to += row.values.copy(to, row.values.size());
  Arrays parts;
  parts.push_back(std::move(starts));
  parts.push_back(std::move(values));
  return host::RaggedVariant(std::move(parts));
}

absl::StatusOr<Array> StackRagged(const std::vector<WireRagged>& rows,
                                  DType splits, BufferPool* pool) {
  const size_t levels = rows[0].size();
  for (const WireRagged& row : rows) {
    if (row.size() != levels) return Mismatch();
    for (size_t depth = 0; depth < levels; ++depth) {
      if (row[depth].dims.empty() || RowsAt(row, depth) < 0) return Mismatch();
    }
  }
  Arrays parts;
  for (size_t depth = 0; depth < levels; ++depth) {
    TFSNAP_ASSIGN(parts.emplace_back(),
                  splits == DType::kInt32
                      ? JoinSplits<int32_t>(rows, depth, splits)
                      : JoinSplits<int64_t>(rows, depth, splits));
  }
  TFSNAP_ASSIGN(parts.emplace_back(), JoinValues(rows, pool));
  return host::RaggedVariant(std::move(parts));
}

}  // namespace tfsnap
