#include "core/decode/token_packer.h"

#include <algorithm>
#include <numeric>

#include "core/format/record.h"

namespace tfsnap {

absl::Status TokenPacker::Add(const RowsInRead& rows, Column* columns,
                              absl::FunctionRef<absl::Status(int64_t)> on_row) {
  const int64_t length = rows.list->row_length();
  const size_t width = ValueBytes(token_type_);
  const Offsets& starts = rows.read->token_starts();
  const int64_t first = rows.in_chunk - rows.read->first_unit();
  const int column = rows.list->ColumnsIn(rows.read->chunk())[0];
  WireTensor wire;
  Array holder;
  int64_t at = first;
  for (size_t e = FindBlock(starts, at); at < first + rows.count; ++e) {
    const char* record = rows.read->starts()[e];
    for (int c = 0; c < column; ++c) NextPayload(&record);
    if (!ParseTokens(NextPayload(&record), &wire) ||
        wire.dtype != token_type_) {
      return InvalidArgument("its tokens are not of the element_spec's type");
    }
    TFSNAP_ASSIGN(absl::string_view values, PlainValues(wire, &holder));
    const int64_t end = std::min(starts[e + 1], first + rows.count);
    while (at < end) {
      if (filled_ == 0) {
        TFSNAP_TRY(on_row((rows.first + at - first) / length));
        TFSNAP_TRY(StartRow(length, columns));
      }
      // A sequence that continues in the next read keeps its segment.
      if (filled_ == 0 || at == starts[e]) ++segment_, position_ = 0;
      const int64_t n = std::min(end - at, length - filled_);
      values.copy(tokens_ + filled_ * width, n * width,
                  (at - starts[e]) * width);
      std::fill_n(segments_ + filled_, n, segment_);
      std::iota(positions_ + filled_, positions_ + filled_ + n, position_);
      position_ += n;
      at += n;
      filled_ = (filled_ + n) % length;
    }
  }
  if (rows.padding > 0) {
    std::fill_n(tokens_ + filled_ * width, rows.padding * width, 0);
    std::fill_n(segments_ + filled_, rows.padding, 0);
    std::fill_n(positions_ + filled_, rows.padding, 0);
    filled_ = 0;
  }
  return absl::OkStatus();
}

absl::Status TokenPacker::StartRow(int64_t length, Column* columns) {
  TFSNAP_ASSIGN(char* positions, columns[0].AddBlank(DType::kInt32, {length}));
  TFSNAP_ASSIGN(char* segments, columns[1].AddBlank(DType::kInt32, {length}));
  TFSNAP_ASSIGN(tokens_, columns[2].AddBlank(token_type_, {length}));
  positions_ = reinterpret_cast<int32_t*>(positions);
  segments_ = reinterpret_cast<int32_t*>(segments);
  segment_ = 0;
  return absl::OkStatus();
}

}  // namespace tfsnap
