// "elements VIEW": the elements of a view that does all of a stream's choosing.
// Its place is then a count of examples, and needs no bookmark.
#ifndef TFSNAP_CORE_STREAM_STAGES_VIEW_ELEMENTS_H_
#define TFSNAP_CORE_STREAM_STAGES_VIEW_ELEMENTS_H_

#include "core/stream/view_stage.h"

namespace tfsnap {

class ViewElements : public ViewStage {
 public:
  explicit ViewElements(Arguments& arguments) : ViewStage(arguments) {}

  void Seek(Pass pass, int64_t examples) override;
  bool Ready() override { return cursor_->Ready(); }

  // The examples that Next has given or passed over.
  int64_t position() const { return cursor_->position(); }
  // For moves within the pass.
  Cursor& cursor() { return *cursor_; }

 private:
  Outcome Choose(Ref* ref) override;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_STAGES_VIEW_ELEMENTS_H_
