// The step for repeat.
#ifndef TFSNAP_CORE_VIEW_REPEAT_H_
#define TFSNAP_CORE_VIEW_REPEAT_H_

#include <functional>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "core/format/view_changes.h"
#include "core/view/node.h"
#include "core/view/without_gone.h"

namespace tfsnap {

// Each repetition is a pass of its own over the child.
class Repeat : public Node {
 public:
  // `is_cut` says that a later step may end it early, and that it is itself
  // repeated. Its next pass then goes on after the repetitions that were used.
  Repeat(std::unique_ptr<Node> child, int64_t times, bool is_cut)
      : Node(std::move(child)),
        times_(times),
        is_cut_(is_cut),
        used_(times == kEndless || is_cut ? 1 : times) {}

  absl::Status Refresh() override;
  Extent extent() const override;
  absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                   ItemRanges* out) override;
  void Reach(int64_t epoch, int64_t items, Reached visit) override;
  void Settle(int64_t epoch, int64_t position) override;

  // Has `child` take the place of its own in the epochs before `until`. Calls
  // come in the order of those epochs. A WithoutGone is for the last of them.
  // `settled` is told when kUnsettled ends.
  void AddEarlier(std::unique_ptr<Node> child, int64_t until,
                  std::function<void(int64_t)> settled);
  // With earlier children, the extent depends on the pass.
  void BeginPass(int64_t epoch) { pass_ = epoch; }

 private:
  // Repetitions of one child, in the epochs from `first` on.
  struct Stretch {
    Node* child;
    int64_t first, repetitions;
    WithoutGone* without = nullptr;  // The child, or what is around it.
  };
  absl::InlinedVector<Stretch, 1> StretchesOf(int64_t pass) const;

  const int64_t times_;  // Or kEndless.
  const bool is_cut_;
  int64_t used_;                 // The repetitions in each of its passes.
  std::vector<int64_t> untils_;  // For each child after the first.
  std::function<void(int64_t)> settled_;
  int64_t pass_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_REPEAT_H_
