// Reaches into a view other than by iterating over it.
#ifndef TFSNAP_CORE_STREAM_OPEN_VIEW_H_
#define TFSNAP_CORE_STREAM_OPEN_VIEW_H_

#include <memory>
#include <mutex>
#include <vector>

#include "core/base/brief_mutex.h"
#include "core/base/process_bound.h"
#include "core/stream/view_source.h"

namespace tfsnap {

// Lengths, as a plan has them.
constexpr int64_t kInfiniteLength = -1, kUnknownLength = -2;

// It holds the snapshots open and the buffers warm from iterator to iterator.
// Thread-safe, and a forked child may go on using it.
class OpenView {
 public:
  static absl::StatusOr<std::shared_ptr<OpenView>> Of(ViewSource source);
  ~OpenView();

  const std::shared_ptr<const ViewSource>& source() const { return source_; }

  // An error makes it unknown, and is left for a read to raise. So does an
  // index that this process has not opened yet.
  int64_t Length() const;

  // The batch of the elements at some indices, or without `as_batch`, the
  // element at the only one. Negative indices count from the end.
  absl::Status Gather(std::vector<int64_t> items, bool as_batch,
                      IsCancelled is_cancelled, Arrays* out) const;

  // The chunks of the first snapshot list so far, even if its save has failed.
  absl::StatusOr<std::vector<Chunk*>> ListChunks() const;

 private:
  struct Lookup;
  struct Opened;

  explicit OpenView(ViewSource source);
  absl::StatusOr<Opened*> opened() const;

  const std::shared_ptr<const ViewSource> source_;
  const std::shared_ptr<BufferPool> pool_ = BufferPool::Shared();
  mutable BriefMutex opened_mu_;
  mutable ProcessBound<Opened> opened_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_OPEN_VIEW_H_
