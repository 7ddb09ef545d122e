// The epoch during which some snapshots have left a list.
#ifndef TFSNAP_CORE_VIEW_WITHOUT_GONE_H_
#define TFSNAP_CORE_VIEW_WITHOUT_GONE_H_

#include <optional>
#include <vector>

#include "core/view/snapshot_list.h"

namespace tfsnap {

// Its child reads the list as it was. Each snapshot's rows are left out from
// the child's position `gone_from` on, and the later rows move up.
class WithoutGone : public Node {
 public:
  // `list` is the child's only leaf. `then` is in the view's history.
  WithoutGone(std::unique_ptr<Node> child, const SnapshotList* list,
              EarlierList* then)
      : Node(std::move(child)), list_(*list), then_(*then) {}

  Extent extent() const override {
    const Extent below = child().extent();
    return {std::max<int64_t>(below.count - then_.left_out, 0), below.complete};
  }
  absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                   ItemRanges* out) override;
  bool Contiguous() const override { return false; }

  // The snapshots that are unsettled go from this position on. It looks at the
  // whole rest of the epoch, in order to know the length.
  void Settle(int64_t epoch, int64_t position) override;
  // Or their epoch has ended, with all their rows.
  void SettleEnded() { SetUnsettled(ListMember::kStays); }

  Node& whole() const { return child(); }

 private:
  static constexpr int64_t kStretch = 1024;  // Of the child's positions.

  void SetUnsettled(int64_t gone_from);
  // Fills `kept_`.
  absl::Status Enter(int64_t epoch, int64_t stretch);
  // Counts stretches until they have more than `position` rows, or end.
  absl::Status CountTo(int64_t epoch, int64_t position);
  absl::StatusOr<int64_t> PositionBelow(int64_t epoch, int64_t position);

  const SnapshotList& list_;
  EarlierList& then_;
  absl::Status status_;
  Offsets before_ = {0};  // The rows that are kept before each stretch.
  int64_t stretch_ = -1;
  std::vector<int64_t> kept_;  // The child's positions in that.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_WITHOUT_GONE_H_
