// The step for mix: its children take turns, on a schedule that repeats.
#ifndef TFSNAP_CORE_VIEW_MIX_H_
#define TFSNAP_CORE_VIEW_MIX_H_

#include <memory>
#include <vector>

#include "core/format/view_changes.h"
#include "core/view/node.h"

namespace tfsnap {

class Mix : public Node {
 public:
  Mix(std::vector<std::unique_ptr<Node>> children, MixPhases phases)
      : Node(std::move(children)),
        phases_(std::move(phases)),
        plan_(phases_),
        starts_(children_.size()) {}

  absl::Status Refresh() override;
  Extent extent() const override;
  absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                   ItemRanges* out) override;
  absl::StatusOr<int64_t> ItemBytes() override;
  bool Contiguous() const override { return false; }

  void Settle(int64_t epoch, int64_t position) override;

  // Starts the schedule afresh at position `origin`, with the children at
  // `starts`. Positions before it are no longer valid.
  void Rebase(int64_t origin, std::vector<int64_t> starts);
  // The same for a stream, whose buffers still need the earlier positions.
  void SetHistory(MixHistory history);
  const MixHistory& history() const { return history_; }
  int64_t origin() const { return origin_; }
  const std::vector<int64_t>& starts() const { return starts_; }
  // Where each child is at `position`. It may be called during Map.
  std::vector<int64_t> Taken(int64_t position) const;

 private:
  int64_t ItemsBelow(size_t child, int64_t items) const override;

  void LogEnd() const;

  const MixPhases phases_;
  MixPlan plan_;  // From `origin_` on.
  MixHistory history_;
  int64_t origin_ = 0;
  std::vector<int64_t> starts_;
  int64_t end_ = -1;  // The length, once that is known.
  bool has_logged_ = false;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_MIX_H_
