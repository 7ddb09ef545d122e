// A view is a tree of nodes. Each node is a sequence of items, and maps its
// positions to those of the leaves below it without reading any data.
#ifndef TFSNAP_CORE_VIEW_NODE_H_
#define TFSNAP_CORE_VIEW_NODE_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"

namespace tfsnap {

// The length of an endless sequence; sums and products stop there.
constexpr int64_t kEndless = int64_t{1} << 61;

inline int64_t Times(int64_t a, int64_t b) {
  return b != 0 && a > kEndless / b ? kEndless : a * b;
}

inline absl::Status TooFar() {
  return InvalidArgument(
      "The dataset is read at a position beyond 2^61, which is the limit. "
      "Check "
      "the arguments of skip, shard and batch.");
}

// About what a point read costs, and so the most that gaps add to an item.
constexpr int64_t kPointBytes = 64 << 10;

// The bytes that reading takes for each of some items that are `spacing` apart.
inline int64_t BytesWithGaps(int64_t bytes, double spacing) {
  return std::max<int64_t>(bytes,
                           std::min<double>(bytes * spacing, kPointBytes));
}

// How many items can be read now, and whether that is all of them.
struct Extent {
  int64_t count = 0;
  bool complete = false;
};

class Node;

// Consecutive items of a leaf.
struct ItemRange {
  enum Access : uint8_t {
    kInOrder,    // The items after it are read next, at `stride`.
    kScattered,  // Its neighbours are read within a shuffle's window.
    kWindowed,   // Exactly [run_begin, run_end) is.
    kPoint,      // Nothing near it is.
  };

  // For a range that is read out of its order. A shuffle below has its windows,
  // and the reads now jump among them.
  void JumpAmong(Access how) {
    access = access == kWindowed || access == kPoint ? kPoint : how;
  }

  Node* leaf;
  int64_t first, count;
  int64_t epoch;
  int lane = 0;
  Access access = kInOrder;
  uint16_t phase = 0;  // How often a mix's weights have changed before it.
  int64_t stride = 1;
  int64_t run_begin = 0, run_end = 0;
  // Tells apart the times that one pass has an item, as after a select or a
  // mix.
  uint64_t copy = 0;
  int64_t uses = 1;  // How many windows take each of these items, at most.
};
using ItemRanges = std::vector<ItemRange>;

// What an iterator has decided for one step of a view. Nodes count their passes
// from those of the root, and a step's own number is `offset` more than that.
struct StepSetting {
  int64_t offset = 0;
  std::optional<uint64_t> seed;  // For a shuffle that was given none.
};

// Not thread-safe: each iterator has its own tree.
class Node {
 public:
  virtual ~Node() = default;

  // Brings extent() up to date with the snapshots. It does not wait.
  virtual absl::Status Refresh() {
    for (const auto& child : children_) TFSNAP_TRY(child->Refresh());
    return absl::OkStatus();
  }
  virtual Extent extent() const = 0;

  // Appends the items [begin, begin + count) of pass number `epoch`, all of
  // which are within the extent.
  virtual absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                           ItemRanges* out) = 0;

  // The uncompressed bytes that reading in order takes for one item, on
  // average. A shuffle's order depends on it once the extent is complete.
  virtual absl::StatusOr<int64_t> ItemBytes() {
    return children_[0]->ItemBytes();
  }

  // Whether consecutive items are consecutive in a leaf, but for a few seams.
  virtual bool Contiguous() const { return children_[0]->Contiguous(); }

  // Whether they ascend in a leaf, so close together that they can share reads.
  virtual bool Ascending() { return Contiguous(); }

  // Says that the items before `position` have been given out. What a restore
  // has changed takes effect after those; see changes.h.
  virtual void Settle(int64_t /*epoch*/, int64_t /*position*/) {}

  // Visits each node with the last pass that it begins, and the items that it
  // gives in that, if this node gives the first `items` of pass `epoch`.
  // kEndless stands for all of them.
  using Reached = absl::FunctionRef<void(Node&, int64_t epoch, int64_t items)>;
  virtual void Reach(int64_t epoch, int64_t items, Reached visit) {
    visit(*this, epoch, items);
    for (size_t i = 0; i < children_.size(); ++i)
      children_[i]->Reach(epoch, items ? ItemsBelow(i, items) : 0, visit);
  }

  // Calls `visit` on each node of type T in this tree, in the view's order.
  template <typename T, typename Visit>
  void ForEach(const Visit& visit) {
    for (const auto& child : children_) child->ForEach<T>(visit);
    if (T* self = dynamic_cast<T*>(this)) visit(self);
  }

  // For the leaves and the shuffles: which of the view's steps has made it.
  int step = -1;
  const StepSetting* setting = nullptr;

 protected:
  // How many items a child gives for this node's first `items`, which are some.
  virtual int64_t ItemsBelow(size_t /*child*/, int64_t /*items*/) const {
    return kEndless;
  }

  Node() = default;
  explicit Node(std::unique_ptr<Node> child) {
    children_.push_back(std::move(child));
  }
  explicit Node(std::vector<std::unique_ptr<Node>> children)
      : children_(std::move(children)) {}

  Node& child() const { return *children_[0]; }

  std::vector<std::unique_ptr<Node>> children_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_NODE_H_
