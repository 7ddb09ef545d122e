#include "core/fetch/loader.h"

#include <deque>
#include <functional>

#include "core/base/interrupts.h"
#include "core/base/shared_by_key.h"
#include "core/base/store_limits.h"
#include "core/base/threads.h"

namespace tfsnap {
namespace {

// Reads take whole blocks, so under `columns` or scattered indices those of one
// batch may be far larger than the batch.
constexpr int64_t kLoadAheadBytes = 32 << 20;

}  // namespace

// All the readers of a process share these threads. A reader that needs a read
// which is still queued loads it itself, so one cannot hold up another.
struct Loader::Threads {
  explicit Threads(int count) { pool.emplace("tfsnap_io", count); }

  ProcessBound<ThreadPool> pool;
};

Loader::~Loader() {
  gate_->closed = true;
  if (made_in_ != ForkCount()) return;
  const std::lock_guard all_have_left(gate_->mu);
}

size_t Loader::LoadAhead(absl::Span<const RowsInRead> by_read) {
  size_t count = 0;
  for (int64_t bytes = 0; count < by_read.size() && bytes < kLoadAheadBytes;) {
    const std::shared_ptr<BlockRead>& read = by_read[count++].read;
    if (!read) continue;
    // A shuffle's rows mostly share reads that have begun. If those used up the
    // bound, each rare read after them would cost a whole wait for the store.
    const bool is_new = read->Request();
    if (is_new || !remote_) bytes += read->bytes();
    if (!is_new) continue;
    std::call_once(joined_, [this] {
      threads_ = remote_ ? SharedInProcess<Threads>("store", MostRequests())
                         : SharedInProcess<Threads>("disk", kIoThreads);
    });
    threads_->pool->Schedule([this, gate = gate_, weak = std::weak_ptr(read)] {
      const std::shared_lock inside(gate->mu);
      const InBackground background;
      const Errand errand([&] { return gate->closed.load(); });
      const auto alive = gate->closed ? nullptr : weak.lock();
      if (alive) Load(alive.get()).IgnoreError();
    });
  }
  return count;
}

}  // namespace tfsnap
