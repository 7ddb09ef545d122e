// The step for global_shuffle. core/order/shuffle_order.h has the order.
#ifndef TFSNAP_CORE_VIEW_SHUFFLE_H_
#define TFSNAP_CORE_VIEW_SHUFFLE_H_

#include <memory>
#include <optional>

#include "core/order/shuffle_order.h"
#include "core/view/node.h"
#include "core/view/run_finder.h"

namespace tfsnap {

// The order depends on how many items there are, so it has no item to give
// until its child is complete.
class Shuffle : public Node {
 public:
  // With no seed here or in its setting, one is derived from the snapshots'
  // identities.
  Shuffle(std::unique_ptr<Node> child, std::optional<uint64_t> seed,
          bool reshuffle)
      : Node(std::move(child)), seed_(seed), reshuffle_(reshuffle) {}

  absl::Status Refresh() override;
  Extent extent() const override;
  absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                   ItemRanges* out) override;
  bool Contiguous() const override { return false; }

 private:
  const std::optional<uint64_t> seed_;
  const bool reshuffle_;
  bool lists_complete_ = false;
  std::optional<ShuffleOrder> order_;
  std::optional<RunFinder> runs_;  // If the runs have gaps.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_SHUFFLE_H_
