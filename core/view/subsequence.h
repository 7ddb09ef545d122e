// The step for skip, take and shard, which is "slice" in a view's strings.
#ifndef TFSNAP_CORE_VIEW_SUBSEQUENCE_H_
#define TFSNAP_CORE_VIEW_SUBSEQUENCE_H_

#include <memory>

#include "core/view/node.h"

namespace tfsnap {

// At most `limit` items: those at start, start + stride, and so on.
class Subsequence : public Node {
 public:
  Subsequence(std::unique_ptr<Node> child, int64_t start, int64_t stride,
              int64_t limit)
      : Node(std::move(child)), start_(start), stride_(stride), limit_(limit) {}

  Extent extent() const override;
  absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                   ItemRanges* out) override;
  absl::StatusOr<int64_t> ItemBytes() override;
  bool Contiguous() const override {
    return stride_ == 1 && Node::Contiguous();
  }
  bool Ascending() override { return stride_ == 1 && child().Ascending(); }
  void Settle(int64_t epoch, int64_t position) override {
    child().Settle(epoch,
                   position ? start_ + Times(position - 1, stride_) + 1 : 0);
  }

 private:
  int64_t ItemsBelow(size_t, int64_t items) const override {
    items = std::min(items, limit_);
    return items ? std::min(start_ + Times(items - 1, stride_) + 1, kEndless)
                 : 0;
  }

  const int64_t start_, stride_, limit_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_SUBSEQUENCE_H_
