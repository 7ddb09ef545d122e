// Encodes the rows of arrays, with no array made for each.
#ifndef TFSNAP_CORE_WRITE_ROWS_IN_MEMORY_H_
#define TFSNAP_CORE_WRITE_ROWS_IN_MEMORY_H_

#include <vector>

#include "core/write/element_encoder.h"

namespace tfsnap {

// Not thread-safe. The arrays' memory must outlive it.
class RowsInMemory {
 public:
  // A column is one array, or the parts of a ragged one.
  explicit RowsInMemory(std::vector<Arrays> columns);

  absl::Status Encode(int64_t row, EncodedElement* out);

 private:
  const std::vector<Arrays> columns_;
  Arrays rows_;  // For each column that is not ragged, one of its rows.
  Arrays parts_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_WRITE_ROWS_IN_MEMORY_H_
