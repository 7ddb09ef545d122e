// The step for full windows of rows, each of which is stacked into one item.
#ifndef TFSNAP_CORE_VIEW_WINDOW_H_
#define TFSNAP_CORE_VIEW_WINDOW_H_

#include "core/view/node.h"

namespace tfsnap {

// A leaf to the nodes above it. Window n has `size` rows, `stride` apart, from
// row n * `shift` on.
class Window : public Node {
 public:
  Window(std::unique_ptr<Node> child, int64_t size, int64_t shift,
         int64_t stride)
      : Node(std::move(child)),
        size_(size),
        shift_(shift),
        stride_(stride),
        span_(std::min(Times(size - 1, stride) + 1, kEndless)) {}

  Extent extent() const override;
  absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                   ItemRanges* out) override;
  absl::StatusOr<int64_t> ItemBytes() override;

  // Appends the rows of each window in turn, for a range of this node's.
  absl::Status Expand(const ItemRange& range, ItemRanges* out);

 private:
  int64_t ItemsBelow(size_t, int64_t items) const override {
    return std::min(Times(items - 1, shift_) + span_, kEndless);
  }

  const int64_t size_, shift_, stride_, span_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_WINDOW_H_
