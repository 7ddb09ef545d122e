// Carries out reads: when they are needed, or ahead of that if they are slow.
#ifndef TFSNAP_CORE_FETCH_LOADER_H_
#define TFSNAP_CORE_FETCH_LOADER_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "core/base/process_bound.h"
#include "core/fetch/block_read.h"

namespace tfsnap {

// Thread-safe. The chunks of its reads must outlive it.
class Loader {
 public:
  Loader(bool remote, size_t index_blocks) : remote_(remote) {
    context_.indexes.set_capacity(index_blocks);
  }
  // Cancels the loads ahead, and waits for those that have begun.
  ~Loader();

  absl::Status Load(BlockRead* read) { return read->Load(&context_); }

  bool remote() const { return remote_; }
  bool ReadsWait() const { return remote_ || context_.disk.slow(); }
  // Starts to load the first reads, as many as a bound on memory allows, and
  // says how many. Errors are left for Load to give.
  size_t LoadAhead(absl::Span<const RowsInRead> by_read);

  // Loads the first reads of single elements on several cores, if there are
  // enough, and says how many reads it has looked at. Errors are left for Load.
  size_t LoadSingles(absl::Span<const RowsInRead> by_read);

  ReadContext& context() { return context_; }

 private:
  struct Threads;
  struct Gate {
    std::shared_mutex mu;  // Each load ahead holds it shared.
    std::atomic<bool> closed{false};
  };

  const bool remote_;
  const int made_in_ = ForkCount();
  ReadContext context_;
  const std::shared_ptr<Gate> gate_ = std::make_shared<Gate>();
  std::once_flag joined_;
  std::shared_ptr<Threads> threads_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FETCH_LOADER_H_
