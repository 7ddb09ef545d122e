// The order of `global_shuffle`: a pure function of the element count, the
// bytes of an element, the seed and the epoch. It is frozen; see random.h.
//
// Data that fits one window is permuted uniformly. Larger data is cut into
// equal strata, and each stratum into one run for each window:
//
//   stratum 0        stratum 1        ...  leftovers (one each for some
//   windows) [w2][w0][w1]     [w1][w2][w0]
//
// So each window has a run from every stretch of the data, however it is
// sorted. A window's runs are dealt to the lanes, a lane permutes its elements,
// and positions take from the lanes in turn. A host that takes whole lanes thus
// reads whole runs.
#ifndef TFSNAP_CORE_ORDER_SHUFFLE_ORDER_H_
#define TFSNAP_CORE_ORDER_SHUFFLE_ORDER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tfsnap {

constexpr int64_t kWindowBytes = 128 << 20;
constexpr int kLanes = 64;

// A lane's bits, reversed. Hosts take lanes in this order. A batch that is no
// multiple of the lanes has an extra row in some consecutive ones, and this
// spreads those over all the hosts.
inline int LaneRank(int lane) {
  int rank = 0;
  for (int bit = 1; bit < kLanes; bit *= 2)
    rank = 2 * rank + (lane & bit ? 1 : 0);
  return rank;
}

// Not thread-safe: it keeps the tables of the window that was used last.
class ShuffleOrder {
 public:
  struct Pick {
    int64_t element;
    // The elements around it that this window and lane also take.
    int64_t run_begin, run_end;
    int lane;
  };

  ShuffleOrder(int64_t elements, int64_t element_bytes, uint64_t seed);

  Pick At(int64_t epoch, int64_t position);
  bool windowed() const { return windows_ > 1; }
  // For a given count and seed, the order depends on nothing else.
  int64_t windows() const { return windows_; }

 private:
  struct Run {
    int64_t slot;  // Where it starts among the window's elements.
    int64_t first, size;
  };

  void Prepare(int64_t epoch, int64_t window, int64_t size);

  const int64_t elements_;
  const uint64_t seed_;
  int64_t windows_, window_elements_, leftovers_;

  int64_t epoch_ = -1, window_ = -1;
  std::vector<Run> runs_;
  uint64_t key_ = 0;
  std::vector<uint32_t> table_;  // The whole order, for very few elements.
  std::vector<int64_t> lane_starts_;
  std::vector<size_t> lane_runs_;  // The first run of each lane.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_ORDER_SHUFFLE_ORDER_H_
