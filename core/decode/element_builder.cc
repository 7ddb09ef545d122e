#include "core/decode/element_builder.h"

#include <algorithm>

#include "core/format/record.h"

namespace tfsnap {

ElementBuilder::ElementBuilder(const std::vector<ColumnSpec>& specs,
                               const Dims& batch, bool with_index,
                               BufferPool* pool)
    : with_index_(with_index), packer_(specs.back().dtype) {
  columns_.reserve(specs.size());
  for (const ColumnSpec& spec : specs) columns_.emplace_back(spec, batch, pool);
  data_ = columns_.data() + 2 * with_index;
}

absl::Status ElementBuilder::Add(const RowsInRead& rows) {
  if (rows.list->row_length() > 0) {
    return packer_.Add(rows, data_, [&](int64_t index) {
      return with_index_ ? AddIndex(rows.epoch, index) : absl::OkStatus();
    });
  }
  TFSNAP_TRY(AddIndexes(rows));
  return rows.read ? AddElements(rows) : absl::OkStatus();
}

absl::Status ElementBuilder::AddIndexes(const RowsInRead& rows) {
  if (rows.list->first_column() > 0)
    return absl::OkStatus();  // A zip's index is its first side's.
  for (int64_t i = 0; with_index_ && i < rows.count; ++i) {
    TFSNAP_TRY(AddIndex(rows.epoch, rows.first + i));
  }
  return absl::OkStatus();
}

absl::Status ElementBuilder::AddIndex(int64_t epoch, int64_t index) {
  for (int c = 0; c < 2; ++c) {
    TFSNAP_ASSIGN(char* to, columns_[c].AddBlank(DType::kInt64, {}));
    Store(to, c ? index : epoch);
  }
  return absl::OkStatus();
}

absl::Status ElementBuilder::AddElements(const RowsInRead& rows) {
  const std::vector<int>& wanted = rows.list->ColumnsIn(rows.read->chunk());
  Column* const data = data_ + rows.list->first_column();
  const char* const* starts =
      &rows.read->starts()[rows.in_chunk - rows.read->first_unit()];
  const bool is_plain = rows.read->chunk().has_plain_records();
  for (int64_t i = 0; i < rows.count; ++i) {
    const char* record = starts[i];
    if (is_plain) {
      TFSNAP_TRY(data[0].AddString(NextPayload(&record)));
      continue;
    }
    for (int c = 0, next = 0; c < static_cast<int>(wanted.size());
         ++c, ++next) {
      if (wanted[c] < next) record = starts[i], next = 0;
      for (; next < wanted[c]; ++next) NextPayload(&record);
      const absl::string_view payload = NextPayload(&record);
      if (!data[c].TryAdd(payload)) TFSNAP_TRY(data[c].Add(payload));
    }
  }
  return absl::OkStatus();
}

bool ElementBuilder::needs_records() const {
  return std::any_of(columns_.begin(), columns_.end(),
                     [](const Column& c) { return c.needs_records(); });
}

absl::Status ElementBuilder::Finish(Arrays* out) {
  for (Column& column : columns_) {
    TFSNAP_ASSIGN(out->emplace_back(), column.Finish());
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
