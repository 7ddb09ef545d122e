// "concatenate": all of one input, and then all of another.
#include "core/stream/merging_stage.h"

namespace tfsnap {

namespace {

class Concatenate : public MergingStage {
 public:
  explicit Concatenate(Arguments& arguments) : MergingStage(arguments) {
    TakeInputs(arguments, 2);
  }

  Outcome Choose(Ref* ref) override {
    Outcome outcome;
    while ((outcome = InputFor(next_).Next(ref)) == Outcome::kEnd && next_ == 0)
      next_ = 1;
    if (outcome == Outcome::kElement) *ref = Numbered(std::move(*ref), next_);
    return outcome;
  }

  void Describe(ChoosingSteps* out) const override { out->Add("concatenate"); }
};

}  // namespace

TFSNAP_STAGE("concatenate", Concatenate);

}  // namespace tfsnap
