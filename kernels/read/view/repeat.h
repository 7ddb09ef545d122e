// The step for repeat.
#ifndef TFSNAP_KERNELS_READ_VIEW_REPEAT_H_
#define TFSNAP_KERNELS_READ_VIEW_REPEAT_H_

#include <memory>

#include "kernels/read/view/node.h"

namespace tfsnap {

// Each repetition is a pass of its own over the child.
class Repeat : public Node {
 public:
  Repeat(std::unique_ptr<Node> child, int64_t times)
      : Node(std::move(child)), times_(times) {}

  Extent extent() const override;
  absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                   ItemRanges* out) override;

 private:
  const int64_t times_;  // Or kEndless.
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_READ_VIEW_REPEAT_H_
