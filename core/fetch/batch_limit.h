// Refuses a batch that cannot fit in memory, before any of it is planned.
#ifndef TFSNAP_CORE_FETCH_BATCH_LIMIT_H_
#define TFSNAP_CORE_FETCH_BATCH_LIMIT_H_

#include <vector>

#include "core/view/view.h"

namespace tfsnap {

// Half of the memory that the process can have.
int64_t MemoryLimit();

// What the element spec says about the memory that one row takes.
struct RowSize {
  int64_t least_bytes = 0;
  bool exact = true;  // False with strings or shapes that are not static.
};

class BatchLimit {
 public:
  BatchLimit(View* view, RowSize row) : view_(*view), row_(row) {}

  // Fails if that many rows would take more than half of the memory that the
  // process can have. Its estimate errs on the low side.
  absl::Status Check(int64_t rows) const;

 private:
  View& view_;
  const RowSize row_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FETCH_BATCH_LIMIT_H_
