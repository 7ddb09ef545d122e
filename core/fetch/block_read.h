// One read of a chunk's blocks, and the rows that a batch takes from it.
#ifndef TFSNAP_CORE_FETCH_BLOCK_READ_H_
#define TFSNAP_CORE_FETCH_BLOCK_READ_H_

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/fetch/disk_watch.h"
#include "core/view/snapshot_list.h"

namespace tfsnap {

// Keeps the indexes that were used last in memory. Thread-safe.
class RecentIndexes {
 public:
  absl::StatusOr<std::shared_ptr<const ChunkIndex>> Get(Chunk* chunk);
  // A shuffle jumps among all chunks; a reader in order needs very few.
  void set_capacity(size_t blocks) { capacity_ = blocks; }

 private:
  std::mutex mu_;
  absl::flat_hash_map<Chunk*, std::shared_ptr<const ChunkIndex>> kept_;
  std::deque<Chunk*> order_;
  size_t blocks_ = 0, capacity_ = 0;
};

// What the reads of one reader share.
struct ReadContext {
  const std::shared_ptr<BufferPool> pool = BufferPool::Shared();
  RecentIndexes indexes;
  DiskWatch disk;
};

// One read: the blocks that cover some units of a chunk. Thread-safe.
class BlockRead {
 public:
  // The units are tokens of component `tallied`, or elements if that is -1.
  BlockRead(Chunk* chunk, int tallied, int64_t begin, int64_t end,
            int64_t bytes)
      : chunk_(chunk),
        tallied_(tallied),
        begin_(begin),
        end_(end),
        bytes_(bytes) {}

  // Reads on the first call. Later calls give the same result, unless that was
  // an error that may pass.
  absl::Status Load(ReadContext* context) {
    return loaded_.load(std::memory_order_acquire) ? status_
                                                   : LoadOnce(context);
  }

  // True for the first caller, who is to have it loaded ahead of its use.
  bool Request() {
    return !requested() && !loaded_ && !requested_.exchange(true);
  }
  bool requested() const { return requested_.load(std::memory_order_relaxed); }

  // Where an element's entry in starts() is; null unless it is loaded.
  const char* const* PeekStart(int64_t element) const {
    const bool there =
        tallied_ < 0 && loaded_.load(std::memory_order_acquire) && status_.ok();
    return there ? &elements_.starts[element - first_unit_] : nullptr;
  }

  // Whether it is of one small element, which it then holds without its block.
  bool is_single() const {
    constexpr int64_t kLargest = 128 << 10;
    return tallied_ < 0 && end_ - begin_ == 1 && bytes_ < kLargest &&
           chunk_->ours();
  }

  Chunk& chunk() const { return *chunk_; }
  int64_t bytes() const { return bytes_; }  // An estimate.
  // The rest is valid after Load.
  int64_t first_unit() const { return first_unit_; }
  int64_t element_bytes() const { return element_bytes_; }  // On average.
  const std::vector<const char*>& starts() const { return elements_.starts; }
  // Where each element's tokens start, from first_unit(), if they are tallied.
  const Offsets& token_starts() const { return token_starts_; }

 private:
  absl::Status LoadOnce(ReadContext* context);
  absl::Status Read(ReadContext* context);

  Chunk* const chunk_;
  const int tallied_;
  const int64_t begin_, end_, bytes_;

  std::timed_mutex mu_;
  std::atomic<bool> requested_{false}, loaded_{false};
  absl::Status status_;
  int64_t first_unit_ = 0, element_bytes_ = 0;
  Elements elements_;
  Offsets token_starts_;
};

// Consecutive units of a SnapshotList that lie in one read. A unit is an
// element, or under `pack` a token.
struct RowsInRead {
  std::shared_ptr<BlockRead> read;  // Null if no column is wanted.
  const SnapshotList* list;
  int64_t first;     // In the list, or among its kept tokens.
  int64_t in_chunk;  // The same unit, in the read's chunk.
  int64_t count;
  int64_t epoch;
  int64_t padding;  // Tokens to add after it, which fill the last packed row.
  bool alone =
      false;  // Its chunk is local and ours, and no others share its read.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FETCH_BLOCK_READ_H_
