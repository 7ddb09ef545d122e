// Decides which reads serve a range of items. Neighbouring items share a read,
// even if a shuffle takes them at different times.
#ifndef TFSNAP_CORE_FETCH_READ_PLANNER_H_
#define TFSNAP_CORE_FETCH_READ_PLANNER_H_

#include <list>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/fetch/block_read.h"

namespace tfsnap {

// Not thread-safe. It reads nothing itself, but for the scan of a stock chunk.
class ReadPlanner {
 public:
  // A read is kept until all its units are taken, within `capacity` bytes.
  // One in order from a store has `remote_read` bytes.
  ReadPlanner(int64_t capacity, int64_t remote_read)
      : capacity_(capacity), remote_read_(remote_read) {}

  // Appends the rows of a range of a leaf, and under a zip those of each
  // side in turn. Adds their bytes to `bytes`.
  absl::Status Plan(const ItemRange& range, std::vector<RowsInRead>* by_read,
                    int64_t* bytes);

  // While this is set, a point read shares nothing and is not kept. That suits
  // indices, which seldom meet in a block, and hardly ever in the next call.
  void set_points_are_alone(bool alone) { points_are_alone_ = alone; }

  void Clear() {
    while (!by_age_.empty()) Drop(Key(by_age_.front()));
  }

 private:
  using Key =
      std::pair<const SnapshotList*, int64_t>;  // And the read's first unit.
  struct Kept {
    std::shared_ptr<BlockRead> read;
    int64_t end, untaken;
    std::list<Key>::iterator age;
  };

  // For these two, the range counts units.
  absl::Status PlanKept(const SnapshotList* list, const ItemRange& tokens,
                        std::vector<RowsInRead>* by_read, int64_t* bytes);
  absl::Status PlanUnits(const SnapshotList* list, const ItemRange& range,
                         std::vector<RowsInRead>* by_read, int64_t* bytes);
  void Drop(const Key& key);

  const int64_t capacity_, remote_read_;
  bool points_are_alone_ = false;
  int64_t kept_bytes_ = 0;
  absl::flat_hash_map<Key, Kept> kept_;
  std::list<Key> by_age_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FETCH_READ_PLANNER_H_
