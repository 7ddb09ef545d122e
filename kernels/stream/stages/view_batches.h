// "batches READER": the batches of a view, or this host's shares of them, as
// groups of rows that maps can work on before a "collate" stage stacks them.
// "elements READER": the elements of a view, each as a whole.
//
// The view has then done all the choosing, so the stream's state is the view's.
#ifndef TFSNAP_KERNELS_STREAM_STAGES_VIEW_BATCHES_H_
#define TFSNAP_KERNELS_STREAM_STAGES_VIEW_BATCHES_H_

#include <deque>

#include "kernels/stream/collation.h"
#include "kernels/stream/view_stage.h"

namespace tfsnap {

class ViewBatches : public ViewStage {
 public:
  explicit ViewBatches(Arguments& arguments, bool opens_batches = true)
      : ViewStage(arguments, opens_batches), opens_batches_(opens_batches) {}

  void Start() override { Seek(context_.epoch, {}); }
  void Seek(int64_t epoch, Position position);
  bool Ready() override { return !planned_.empty() || cursor_->Ready(); }
  Got Next(Ref* ref) override;
  bool GivesGroups() const override { return opens_batches_; }

  // The position after the last element that Next has given.
  Position after() const { return after_; }

 private:
  const bool opens_batches_;
  std::deque<PlannedElement> planned_;
  Position after_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_STREAM_STAGES_VIEW_BATCHES_H_
