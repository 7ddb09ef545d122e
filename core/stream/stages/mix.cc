// "mix SEED QUOTAS [LENGTHS]": a mix of streams, with an input for each quota.
// "mixes SEED NUMBERS [LENGTHS]": the same with phases; the numbers are a
// view's. The inputs' lengths are as tf.data has them.
#include <numeric>

#include "absl/strings/str_join.h"
#include "core/order/mix_plan.h"
#include "core/stream/merging_stage.h"
#include "core/view/mix_ends.h"

namespace tfsnap {
namespace {

class MixStage : public MergingStage {
 public:
  explicit MixStage(Arguments& arguments, bool phased = false)
      : MergingStage(arguments) {
    std::vector<int64_t> numbers = {arguments.Int()};
    absl::c_copy(arguments.Ints(0), std::back_inserter(numbers));
    description_ =
        absl::StrCat(phased ? "mixes " : "mix ", absl::StrJoin(numbers, " "));
    const auto phases = ParseMix(numbers, phased);
    TakeInputs(arguments, phases ? phases->front().quotas.size() : 1);
    if (arguments.Check(phases.has_value())) schedule_.emplace(*phases);
    if (arguments.HasMore()) lengths_ = arguments.Ints(kUnknown);
    lengths_.resize(inputs_.size(), kUnknown);
  }

  // As in stock's choose_from_datasets, an element that fails has had its turn.
  Outcome Choose(Ref* ref) override {
    const Outcome outcome = InputFor(next_).Next(ref);
    if (outcome == Outcome::kEnd) return End();
    if (outcome == Outcome::kElement) *ref = Numbered(std::move(*ref), next_);
    next_ += outcome == Outcome::kElement || outcome == Outcome::kLost;
    return outcome;
  }

  Key KeyOf(const Ref& ref) const override {
    Key key = MergingStage::KeyOf(ref);
    key.phase += schedule_->PhaseOf(ref.index);
    return key;
  }

  void Describe(ChoosingSteps* out) const override { out->Add(description_); }

 private:
  static constexpr int64_t kInfinite = -1, kUnknown = -2;

  Outcome End() {
    const int ended = schedule_->SourceAt(next_);
    if (schedule_->Taken(ended, next_) == 0) {
      context_.error = EmptySource(ended);
      return Outcome::kFailed;
    }
    std::vector<int64_t> unread = lengths_;
    for (size_t i = 0; i < unread.size(); ++i) {
      if (unread[i] >= 0) unread[i] -= schedule_->Taken(i, next_);
      if (lengths_[i] == kInfinite || schedule_->PositionOf(i, 0) >= kEndless)
        unread[i] = 0;
    }
    if (!std::exchange(has_logged_, true)) LogUnread(ended, unread);
    return Outcome::kEnd;
  }

  size_t SourceOf(int64_t number) const override {
    return schedule_->SourceAt(number);
  }

  std::string description_;
  std::optional<MixPlan> schedule_;
  std::vector<int64_t> lengths_;
  bool has_logged_ = false;
};

struct PhasedMixStage : MixStage {
  explicit PhasedMixStage(Arguments& arguments)
      : MixStage(arguments, /*phased=*/true) {}
};

TFSNAP_STAGE("mixes", PhasedMixStage);
TFSNAP_STAGE("mix", MixStage);

}  // namespace
}  // namespace tfsnap
