// The step for zip.
#ifndef TFSNAP_CORE_VIEW_ZIP_H_
#define TFSNAP_CORE_VIEW_ZIP_H_

#include <memory>
#include <vector>

#include "core/view/node.h"
#include "core/view/run_finder.h"

namespace tfsnap {

// A leaf to the nodes above it. Each of its children has some of the columns.
class Zip : public Node {
 public:
  explicit Zip(std::vector<std::unique_ptr<Node>> children)
      : Node(std::move(children)), runs_(children_.size()) {}

  Extent extent() const override;
  absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                   ItemRanges* out) override;
  absl::StatusOr<int64_t> ItemBytes() override;
  bool Contiguous() const override { return true; }

  // Appends the ranges of each child in turn, for one of this node's.
  absl::Status Expand(const ItemRange& range, ItemRanges* out);

 private:
  int64_t ItemsBelow(size_t, int64_t items) const override {
    return std::min(items, extent().count);
  }

  std::vector<RunFinder> runs_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_ZIP_H_
