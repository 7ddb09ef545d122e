#include "core/fetch/loader.h"

#include <deque>
#include <functional>

#include "core/base/host_limits.h"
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
      const CancelScope scope([&] { return gate->closed.load(); });
      const auto alive = gate->closed ? nullptr : weak.lock();
      if (alive) Load(alive.get()).IgnoreError();
    });
  }
  return count;
}

size_t Loader::LoadSingles(absl::Span<const RowsInRead> by_read) {
  // So many reads outweigh the start of a thread.
  constexpr size_t kReadsForAThread = 32, kMostThreads = 8;
  if (by_read.size() < 2 * kReadsForAThread) return by_read.size();
  std::vector<BlockRead*> singles;
  size_t count = 0;
  for (int64_t bytes = 0; count < by_read.size() && bytes < kLoadAheadBytes;) {
    const RowsInRead& rows = by_read[count++];
    if (!rows.alone || !rows.read->is_single()) continue;
    singles.push_back(rows.read.get());
    bytes += rows.read->bytes();
  }
  const size_t threads =
      std::min({singles.size() / kReadsForAThread, kMostThreads,
                static_cast<size_t>(UsableCores())});
  // If they turn out to wait for a disk, LoadAhead does better.
  const auto load = [&](size_t i) {
    return ReadsWait() ? absl::OkStatus() : Load(singles[i]);
  };
  if (threads > 1) ParallelFor(singles.size(), load, threads).IgnoreError();
  return count;
}

}  // namespace tfsnap
