// "mix SEED QUOTAS [LENGTHS]": a mix of streams, with an input for each quota.
// "mixes SEED NUMBERS [LENGTHS]": the same with phases; the numbers are a
// view's. The inputs' lengths are as tf.data has them.
#include <numeric>

#include "absl/strings/str_join.h"
#include "core/order/mix_plan.h"
#include "core/stream/numbered_stage.h"
#include "core/view/mix_ends.h"

namespace tfsnap {
namespace {

class MixStage : public NumberedStage {
 public:
  explicit MixStage(Arguments& arguments, bool phased = false)
      : NumberedStage(arguments.context(), nullptr) {
    std::vector<int64_t> numbers = {arguments.Int()};
    absl::c_copy(arguments.Ints(0), std::back_inserter(numbers));
    description_ =
        absl::StrCat(phased ? "mixes " : "mix ", absl::StrJoin(numbers, " "));
    const auto phases = ParseMix(numbers, phased);
    inputs_.resize(phases ? phases->front().quotas.size() : 1);
    std::generate(inputs_.rbegin(), inputs_.rend(),
                  [&] { return arguments.Input(); });
    for (const auto& each : inputs_)
      arguments.Check(each->columns() == columns());
    if (arguments.Check(phases.has_value())) schedule_.emplace(*phases);
    if (arguments.HasMore()) lengths_ = arguments.Ints(kUnknown);
    lengths_.resize(inputs_.size(), kUnknown);
  }

  void StartPass() override {
    next_ = 0;
    for (const auto& each : inputs_) each->Start();
  }

  // As in stock's choose_from_datasets, an element that fails has had its turn.
  Outcome Choose(Ref* ref) override {
    const Outcome outcome = InputFor(next_).Next(ref);
    if (outcome == Outcome::kEnd) return End();
    if (outcome == Outcome::kElement) *ref = Numbered(std::move(*ref), next_);
    next_ += outcome == Outcome::kElement || outcome == Outcome::kLost;
    return outcome;
  }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    std::vector<std::vector<Ref>> by_input(inputs_.size());
    std::vector<std::vector<size_t>> places(inputs_.size());
    for (size_t i = 0; i < refs.size(); ++i) {
      const int from = schedule_->SourceAt(refs[i].index);
      by_input[from].push_back(refs[i].As<Ref>());
      places[from].push_back(i);
    }
    std::vector<Arrays> cells(columns());
    for (size_t from = 0; from < inputs_.size(); ++from) {
      if (by_input[from].empty()) continue;
      TFSNAP_ASSIGN(Table table,
                    inputs_[from]->Compute(by_input[from], request));
      for (int c = 0; c < columns(); ++c) {
        if (!request.wanted[c]) continue;
        cells[c].resize(refs.size());
        const Arrays& computed = table[c].cells();
        for (size_t i = 0; i < computed.size(); ++i)
          cells[c][places[from][i]] = computed[i];
      }
    }
    Table table;
    for (Arrays& column : cells) table.emplace_back(std::move(column));
    return table;
  }

  Key KeyOf(const Ref& ref) const override {
    const int from = schedule_->SourceAt(ref.index);
    Key key = inputs_[from]->KeyOf(ref.As<Ref>()).Within(from);
    key.source = Hash(key.source, from);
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

  Stage& InputFor(int64_t number) const override {
    return *inputs_[schedule_->SourceAt(number)];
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
