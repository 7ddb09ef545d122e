#include "core/fetch/batch_limit.h"

#include <algorithm>

#include "core/base/host_limits.h"

namespace tfsnap {
namespace {

// For a row that has a range and an entry in the planned reads to itself.
constexpr int64_t kPlanBytes = 160;
// Smaller batches skip the estimate, which would cost more than they do.
constexpr int64_t kFewRows = 1 << 12, kFewBytes = 1 << 28;

}  // namespace

int64_t MemoryLimit() { return UsableMemory() / 2; }

absl::Status BatchLimit::Check(int64_t rows) const {
  if (rows <= kFewRows && Times(rows, row_.least_bytes) <= kFewBytes)
    return absl::OkStatus();
  int64_t bytes = row_.least_bytes;
  if (!row_.exact) {
    // The stored size also counts any columns that are left out.
    int64_t stored = kEndless;
    for (SnapshotList* list : view_.lists) {
      const bool whole = list->takes_all_columns() && list->starts().back() > 0;
      TFSNAP_ASSIGN(const int64_t each, whole ? list->ItemBytes() : 0);
      stored = std::min(stored, each);
    }
    bytes = std::max(bytes, stored / 2);  // A record's frame is not kept.
  }
  if (view_.scatters) bytes += kPlanBytes;
  const int64_t limit = MemoryLimit();
  if (Times(rows, bytes) <= limit) return absl::OkStatus();
  return InvalidArgument(
      "A batch of at least ", rows, " rows, of about ", bytes,
      " bytes each, would take more than ", limit >> 20,
      " MiB, which is half of the memory that this process can have. Use a "
      "smaller batch size, or batch before `repeat`.");
}

}  // namespace tfsnap
