// "repeat TIMES SPARE_PASS IN_TURN". TIMES of -1 is for ever.
//
// SPARE_PASS has it spend one more pass after its last. IN_TURN says that it
// repeats one of stock's shuffles. If other iterators take turns at that, no
// pass may begin before the consumer waits for it.
#include "core/stream/arguments.h"

namespace tfsnap {
namespace {

class RepeatStage : public Stage {
 public:
  explicit RepeatStage(Arguments& arguments)
      : Stage(arguments.context(), arguments.Input()),
        times_(arguments.Int(-1)),
        spare_pass_(arguments.Flag()),
        in_turn_(arguments.Flag() && context_.passes.takes_turns()) {}

  void StartPass() override {
    done_ = 0;
    fruitless_ = true;
    if (times_ != 0) input().Start();
  }

  Outcome Choose(Ref* ref) override {
    while (done_ != times_) {
      const Outcome outcome = input().Next(ref);
      if (outcome == Outcome::kElement || outcome == Outcome::kLost)
        fruitless_ = false;
      if (outcome != Outcome::kEnd) return outcome;
      if (times_ < 0 && fruitless_) break;  // It would never give anything.
      if (!context_.needed || (in_turn_ && !context_.awaited) ||
          context_.OutOfTime())
        return Outcome::kNotYet;
      fruitless_ = true;
      if (++done_ != times_) input().Start();
      if (done_ == times_ && spare_pass_) input().SpendPass();
    }
    return Outcome::kEnd;
  }

  void Describe(ChoosingSteps* out) const override {
    out->Add(absl::StrCat("repeat ", times_));
  }
  void Save(BookmarkWriter* out) const override {
    out->Put(done_);
    out->Put(fruitless_);
  }
  void Restore(BookmarkReader* in) override {
    done_ = in->Get();
    fruitless_ = in->Get();
  }

 private:
  const int64_t times_;
  const bool spare_pass_, in_turn_;
  int64_t done_ = 0;
  bool fruitless_ = true;  // Whether this pass has given nothing so far.
};

TFSNAP_STAGE("repeat", RepeatStage);

}  // namespace
}  // namespace tfsnap
