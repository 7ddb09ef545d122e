// The base of the stages that need values in order to do Next, such as a
// filter. They take a block of elements at a time, so that one call serves
// many.
#ifndef TFSNAP_KERNELS_STREAM_EXAMINING_STAGE_H_
#define TFSNAP_KERNELS_STREAM_EXAMINING_STAGE_H_

#include <deque>
#include <memory>
#include <string>

#include "kernels/stream/arguments.h"
#include "kernels/stream/element_function.h"
#include "kernels/stream/step_state.h"

namespace tfsnap {

// Its words, which the stages' own files call EXAMINING, are these:
//
//   AHEAD       whether functions may run for elements that are not needed yet
//   CACHE_KEY   the key of the next cache after it, or "-"
//   NAME        under which that cache remembers this stage's verdicts
class ExaminingStage : public Stage {
 public:
  void Start() override;
  void Rewind() override { number_ = 0; }
  void Save(BookmarkWriter* out) const override;
  void Restore(BookmarkReader* in) override;
  Got TakeAhead() override;
  int64_t buffered() const override { return pending_.size(); }

 protected:
  struct Examined {
    Ref ref;               // The input's. It has no origin if the input failed.
    int64_t verdict = -1;  // What was found out; never negative once it is.
    absl::Status error;
    Cells values;  // If the stage keeps them. A remembered verdict has none.
  };
  using Block = absl::Span<Examined* const>;

  explicit ExaminingStage(Arguments& arguments);

  // Gives each element a verdict or an error. If it fails as a whole, it is
  // called again for each element alone.
  virtual absl::Status Examine(Block block, Refs refs) = 0;
  // The fewest elements that are worth a block, however long each takes.
  virtual int LeastBlock() const { return 1; }

  // The input's next element. Without `examine`, it may have no verdict.
  Got NextExamined(Examined* next, bool examine = true);

  // Puts elements in front of those that are pending, to be examined again.
  void PutBack(std::vector<Ref> refs);

  // An Examine whose verdicts are the integers or booleans of a function.
  absl::Status Judge(ElementFunction& function, Block block, Refs refs);

 private:
  Got PullBlock();
  absl::Status ExamineBlock();
  absl::Status ExamineOrSplit(Block block);
  void Recall();
  void Remember();

  const bool looks_ahead_;
  std::shared_ptr<StepState> cache_;
  std::string name_;
  std::deque<Examined> pending_;
  int64_t number_ =
      0;  // Of the first pending element, within the cache's pass.
  int64_t block_examples_ = 1;
  size_t put_back_ = 0;  // Of the pending elements.
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_STREAM_EXAMINING_STAGE_H_
