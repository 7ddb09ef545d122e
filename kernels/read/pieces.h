// Turns spans into the reads that serve them, and shares reads among spans.
#ifndef TFSNAP_KERNELS_READ_PIECES_H_
#define TFSNAP_KERNELS_READ_PIECES_H_

#include <atomic>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernels/read/disk_watch.h"
#include "kernels/read/source.h"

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
class Piece {
 public:
  // The units are tokens of component `tallied`, or elements if that is -1.
  Piece(Chunk* chunk, int tallied, int64_t begin, int64_t end, int64_t bytes)
      : chunk_(chunk),
        tallied_(tallied),
        begin_(begin),
        end_(end),
        bytes_(bytes) {}

  // Reads on the first call; later calls give the same result.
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

  Chunk& chunk() const { return *chunk_; }
  int64_t bytes() const { return bytes_; }  // An estimate.
  // The rest is valid after Load.
  int64_t first_unit() const { return first_unit_; }
  const std::vector<const char*>& starts() const { return elements_.starts; }
  // Where each element's tokens start, from first_unit(), if they are tallied.
  const Offsets& token_starts() const { return token_starts_; }

 private:
  absl::Status LoadOnce(ReadContext* context);
  absl::Status Read(ReadContext* context);

  Chunk* const chunk_;
  const int tallied_;
  const int64_t begin_, end_, bytes_;

  std::mutex mu_;
  std::atomic<bool> requested_{false}, loaded_{false};
  absl::Status status_;
  int64_t first_unit_ = 0;
  Elements elements_;
  Offsets token_starts_;
};

// Consecutive units of a source that lie in one piece.
struct Cut {
  std::shared_ptr<Piece> piece;  // Null if the source has no columns.
  const Source* source;
  int64_t first;     // In the source.
  int64_t in_chunk;  // The same unit, in the piece's chunk.
  int64_t count;
  int64_t epoch;
  int64_t padding;  // Tokens to add after it, which fill the last packed row.
  bool alone = false;  // Its piece is local, ours, and has no other cut.
};

// Not thread-safe. It reads nothing itself, but for the scan of a stock chunk.
class PiecePlanner {
 public:
  // A piece is kept until all its units are taken, within `capacity` bytes.
  explicit PiecePlanner(int64_t capacity) : capacity_(capacity) {}

  // Appends the cuts for a span of a source. Adds their bytes to `bytes`.
  absl::Status Plan(const Span& span, std::vector<Cut>* cuts, int64_t* bytes);

  void Clear() {
    while (!by_age_.empty()) Drop(Key(by_age_.front()));
  }

 private:
  using Key = std::pair<const Source*, int64_t>;  // And the piece's first unit.
  struct Kept {
    std::shared_ptr<Piece> piece;
    int64_t end, untaken;
    std::list<Key>::iterator age;
  };

  void Drop(const Key& key);

  const int64_t capacity_;
  int64_t kept_bytes_ = 0;
  absl::flat_hash_map<Key, Kept> kept_;
  std::list<Key> by_age_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_READ_PIECES_H_
