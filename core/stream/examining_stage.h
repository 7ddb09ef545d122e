// The base of the stages that need values in order to do Next, such as a
// filter. They take a block of elements at a time, so that one call serves
// many.
#ifndef TFSNAP_CORE_STREAM_EXAMINING_STAGE_H_
#define TFSNAP_CORE_STREAM_EXAMINING_STAGE_H_

#include <deque>
#include <memory>
#include <string>

#include "core/stream/arguments.h"
#include "core/stream/element_function.h"

namespace tfsnap {

// Its word, which the stages' own files call EXAMINING, says whether it may
// look ahead freely. If not, the program's `block` is the limit.
class ExaminingStage : public Stage {
 public:
  void StartPass() override;
  void RememberIn(const std::shared_ptr<CachedPass>& cached,
                  int place) override;
  Outcome TakeAhead() override;
  void DropGone() override;
  int64_t buffered() const override { return pending_.size(); }

 protected:
  struct Examined {
    Ref ref;               // The input's. It has no origin if the input failed.
    int64_t verdict = -1;  // What was found out; never negative once it is.
    absl::Status error = {};
    Arrays values =
        {};  // If the stage keeps them. A remembered verdict has none.
  };
  using Block = absl::Span<Examined* const>;

  explicit ExaminingStage(Arguments& arguments);

  // Gives each element a verdict or an error. If it fails as a whole, it is
  // called again for each element alone.
  virtual absl::Status Examine(Block block, Refs refs) = 0;
  // The fewest elements that are worth a block, however long each takes.
  virtual int LeastBlock() const { return 1; }

  // The input's next element. Without `examine`, it may have no verdict.
  Outcome NextExamined(Examined* next, bool examine = true);

  // Puts elements in front of those that are pending, to be examined again.
  void PutBack(std::vector<Ref> refs);

  // An Examine whose verdicts are the integers or booleans of a function.
  absl::Status Judge(ElementFunction& function, Block block, Refs refs);

 private:
  void ListEarly(Early* early) const override;
  uint64_t CacheKey(const Ref& ref) const;
  Outcome PullBlock();
  absl::Status ExamineBlock();
  absl::Status ExamineOrSplit(Block block);
  void Recall();
  void Remember();

  const int64_t most_in_block_;
  std::shared_ptr<CachedPass> cached_;  // That of the nearest later cache.
  int place_ = 0;                       // Among the stages before that.
  std::deque<Examined> pending_;
  int64_t block_examples_ = 1;
  size_t put_back_ = 0;  // Of the pending elements.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_EXAMINING_STAGE_H_
