#include "core/standalone/reshaping.h"

#include <algorithm>

#include "core/base/host.h"
#include "core/base/ragged.h"
#include "core/standalone/variant.h"

namespace tfsnap {

namespace {

absl::StatusOr<Array> DenseRow(const Array& row) {
  Arrays parts;
  if (row.dtype != DType::kVariant) return row.Whole();
  if (row.shape.empty() && host::RaggedParts(row, &parts) && parts.size() == 1)
    return parts[0].Whole();
  return DataLoss("a ragged tensor has more levels than its spec");
}

absl::StatusOr<Array> RaggedRows(const Array& batch) {
  Arrays parts;
  if (!batch.shape.empty()) return batch.Whole();
  if (!host::RaggedParts(batch, &parts) || parts[0].shape.rank() != 1)
    return DataLoss("a ragged tensor has no row splits");
  TFSNAP_ASSIGN(Array rows, NewArray(DType::kVariant, {parts[0].shape[0] - 1}));
  for (int64_t i = 0; i < rows.shape[0]; ++i) {
    Arrays row;
    TFSNAP_TRY(RaggedRow(parts, i, &row));
    TFSNAP_ASSIGN(const Array variant, host::RaggedVariant(std::move(row)));
    rows.as<Variant>()[i] = *variant.as<Variant>();
  }
  return rows;
}

absl::StatusOr<Array> SparseRows(const Array& batch) {
  if (batch.shape.rank() > 1) return batch.Whole();
  const absl::Status malformed =
      DataLoss("a sparse tensor's parts do not fit together");
  if (batch.shape != Shape{3}) return malformed;
  const Variant* const parts = batch.as<Variant>();
  const Array &indices = parts[0]->parts[0], &values = parts[1]->parts[0],
              &shape = parts[2]->parts[0];
  if (indices.dtype != DType::kInt64 || shape.dtype != DType::kInt64 ||
      values.shape.rank() != 1 || shape.shape.rank() != 1 ||
      shape.shape[0] < 1 ||
      indices.shape != Shape{values.shape[0], shape.shape[0]})
    return malformed;
  const int64_t rank = shape.shape[0], *const all = indices.as<int64_t>();
  TFSNAP_ASSIGN(Array rows,
                NewArray(DType::kVariant, {shape.as<int64_t>()[0], 3}));
  int64_t end = 0;
  for (int64_t row = 0; row < rows.shape[0]; ++row) {
    const int64_t begin = end;
    while (end < values.shape[0] && all[end * rank] == row) ++end;
    TFSNAP_ASSIGN(Array own, NewArray(DType::kInt64, {end - begin, rank - 1}));
    for (int64_t i = begin; i < end; ++i)
      std::copy_n(all + i * rank + 1, rank - 1,
                  own.as<int64_t>() + (i - begin) * (rank - 1));
    TFSNAP_ASSIGN(const Array three,
                  host::SparseVariants({own, values.Rows(begin, end - begin),
                                        shape.Rows(1, rank - 1)}));
    std::copy_n(three.as<Variant>(), 3, rows.as<Variant>() + 3 * row);
  }
  if (end == values.shape[0]) return rows;
  return InvalidArgument(
      "A sparse batch cannot be divided, since its indices are not in the "
      "order of its rows.");
}

}  // namespace

void Reshaping::Run(absl::Span<Call> calls) {
  for (Call& call : calls) {
    call.results.resize(letters_.size());
    for (size_t c = 0; c < letters_.size() && call.status.ok(); ++c) {
      if (letters_[c] == '-') continue;
      const Array& given = call.arguments[c];
      auto result = letters_[c] == 'd'   ? DenseRow(given)
                    : letters_[c] == 'r' ? RaggedRows(given)
                                         : SparseRows(given);
      call.status = result.status();
      if (result.ok()) call.results[c] = *std::move(result);
    }
  }
}

}  // namespace tfsnap
