// "take_while EXAMINING FUNCTION"
#include "core/stream/element_function.h"
#include "core/stream/examining_stage.h"

namespace tfsnap {

namespace {

class TakeWhile : public ExaminingStage {
 public:
  explicit TakeWhile(Arguments& arguments)
      : ExaminingStage(arguments), predicate_(arguments, input().columns()) {
    arguments.Check(predicate_.results() == 1);
  }

  void StartPass() override {
    has_ended_ = false;
    ExaminingStage::StartPass();
  }

  Outcome Choose(Ref* ref) override {
    if (has_ended_) return Outcome::kEnd;
    Examined next;
    if (const Outcome outcome = NextExamined(&next);
        outcome != Outcome::kElement)
      return outcome;
    if ((has_ended_ = !next.verdict)) return Outcome::kEnd;
    *ref = std::move(next.ref);
    return Outcome::kElement;
  }

  void Describe(ChoosingSteps* out) const override { out->Add("take_while"); }
  void Save(BookmarkWriter* out) const override { out->Put(has_ended_); }
  void Restore(BookmarkReader* in) override { has_ended_ = in->Get(); }

 private:
  absl::Status Examine(Block block, Refs refs) override {
    return Judge(predicate_, block, refs);
  }

  ElementFunction predicate_;
  bool has_ended_ = false;
};

}  // namespace

TFSNAP_STAGE("take_while", TakeWhile);

}  // namespace tfsnap
