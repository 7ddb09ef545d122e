#include "core/write/rows_in_memory.h"

#include "core/base/ragged.h"

namespace tfsnap {

RowsInMemory::RowsInMemory(std::vector<Arrays> columns)
    : columns_(std::move(columns)) {
  for (const Arrays& column : columns_) rows_.push_back(column.back().Row(0));
}

absl::Status RowsInMemory::Encode(int64_t row, EncodedElement* out) {
  out->Clear();
  for (size_t c = 0; c < columns_.size(); ++c) {
    if (columns_[c].size() > 1) {
      TFSNAP_TRY(RaggedRow(columns_[c], row, &parts_));
      TFSNAP_TRY(out->AddRagged(parts_));
    } else {
      rows_[c].data = columns_[c][0].data + row * rows_[c].bytes();
      TFSNAP_TRY(out->Add(rows_[c]));
    }
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
