#include "core/base/ragged.h"

#include <algorithm>

namespace tfsnap {

namespace {

template <typename T>
absl::Status RowOf(absl::Span<const Array> parts, int64_t row, Arrays* out) {
  const auto malformed = [] {
    return DataLoss("a ragged tensor's row splits do not fit its values");
  };
  int64_t begin = row, end = row + 1;
  for (size_t level = 0; level + 1 < parts.size(); ++level) {
    const Array& splits = parts[level];
    if (splits.dtype != parts[0].dtype || splits.shape.rank() != 1 ||
        end >= splits.shape[0])
      return malformed();
    const T* const all = splits.as<T>();
    if (all[begin] < 0 || !std::is_sorted(all + begin, all + end + 1))
      return malformed();
    if (level > 0) {
      TFSNAP_ASSIGN(out->emplace_back(),
                    NewArray(splits.dtype, {end - begin + 1}));
      for (int64_t i = begin; i <= end; ++i)
        out->back().as<T>()[i - begin] = all[i] - all[begin];
    }
    begin = all[begin];
    end = all[end];
  }
  if (parts.back().shape.empty() || end > parts.back().shape[0])
    return malformed();
  out->push_back(parts.back().Rows(begin, end - begin));
  return absl::OkStatus();
}

}  // namespace

absl::Status RaggedRow(absl::Span<const Array> parts, int64_t row,
                       Arrays* out) {
  out->clear();
  if (parts.size() > 1 && parts[0].dtype == DType::kInt64)
    return RowOf<int64_t>(parts, row, out);
  if (parts.size() > 1 && parts[0].dtype == DType::kInt32)
    return RowOf<int32_t>(parts, row, out);
  return InvalidArgument("Only a ragged array with row splits has rows.");
}

}  // namespace tfsnap
