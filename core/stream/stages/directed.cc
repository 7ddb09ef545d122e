// "choose STOP INPUTS": choose_from_datasets. One more input has the choices.
// "sample STOP SLOT LABEL TOTALS": sample_from_datasets. TOTALS are the running
// sums of the weights, as the bits of doubles. LABEL is as a shuffle's. The
// slot has two seeds, and then whether each pass has new draws.
//
// With STOP it ends when an input does. Otherwise that input's turns are void.
#include <cmath>
#include <cstring>

#include "absl/strings/str_join.h"
#include "core/base/coding.h"
#include "core/order/philox.h"
#include "core/stream/merging_stage.h"
#include "core/view/node.h"

namespace tfsnap {

namespace {

constexpr int64_t kMostDirectedInputs = 1 << 16;

class Directed : public MergingStage {
 public:
  void StartPass() override {
    MergingStage::StartPass();
    has_ended_.assign(sources_, false);
    running_ = sources_;
    choice_.reset();
  }

  Outcome Choose(Ref* ref) override {
    for (int tries = 1; running_ > 0; ++tries) {
      if (tries % 1024 == 0 && context_.OutOfTime()) return Outcome::kNotYet;
      if (!choice_) {
        if (const Outcome outcome = NextChoice(); outcome != Outcome::kElement)
          return outcome;
      }
      const size_t from = *choice_;
      const Outcome outcome =
          has_ended_[from] ? Outcome::kEnd : inputs_[from]->Next(ref);
      if (outcome == Outcome::kNotYet || outcome == Outcome::kFailed)
        return outcome;
      choice_.reset();
      if (outcome == Outcome::kElement) *ref = Numbered(std::move(*ref), from);
      if (outcome != Outcome::kEnd) return outcome;
      if (!has_ended_[from]) running_ = stops_ ? 0 : running_ - 1;
      has_ended_[from] = true;
    }
    return Outcome::kEnd;
  }

  void Save(BookmarkWriter* out) const override {
    out->Put(choice_ ? *choice_ + 1 : 0);
    out->Put(running_);
    for (const bool has_ended : has_ended_) out->Put(has_ended);
  }

  void Restore(BookmarkReader* in) override {
    if (const size_t choice = in->GetBelow(sources_ + 1)) choice_ = choice - 1;
    running_ = in->GetBelow(sources_ + 1);
    has_ended_.resize(sources_);
    for (size_t i = 0; i < sources_; ++i) has_ended_[i] = in->Get();
    if (running_ > static_cast<size_t>(absl::c_count(has_ended_, false)))
      in->Fail();
  }

 protected:
  explicit Directed(Arguments& arguments)
      : MergingStage(arguments), stops_(arguments.Flag()) {}

  // Sets `choice_` if it gives kElement.
  virtual Outcome NextChoice() = 0;

  const bool stops_;
  std::optional<size_t> choice_;

 private:
  std::vector<bool> has_ended_;
  size_t running_ = 0;
};

class ChooseFrom : public Directed {
 public:
  explicit ChooseFrom(Arguments& arguments) : Directed(arguments) {
    std::unique_ptr<Stage> choices = arguments.Input();
    arguments.Check(choices->columns() == 1);
    TakeInputs(arguments, arguments.Int(1, kMostDirectedInputs));
    inputs_.push_back(std::move(choices));
  }

  void Describe(ChoosingSteps* out) const override {
    out->Add(absl::StrCat("choose_from_datasets ", sources_, " ", stops_));
  }

 private:
  Outcome NextChoice() override {
    Stage& choices = *inputs_.back();
    Ref ref;
    if (const Outcome outcome = choices.Next(&ref);
        outcome != Outcome::kElement)
      return outcome;
    const absl::StatusOr<Table> table =
        choices.Compute({&ref, 1}, Request::All(1));
    if (MayPass(table.status())) choices.Return({ref});
    if (!table.ok()) return context_.Fail(table.status());
    const Array cell = (*table)[0][0];
    const bool is_number = cell.dtype == DType::kInt64 && cell.shape.empty();
    const int64_t choice = is_number ? Load<int64_t>(cell.data) : -1;
    if (static_cast<uint64_t>(choice) >= sources_) {
      return context_.Fail(InvalidArgument(
          "Selector index out of range: `choice_dataset` has given ", choice,
          ", and there are ", sources_, " datasets."));
    }
    choice_ = choice;
    return Outcome::kElement;
  }
};

class SampleFrom : public Directed {
 public:
  explicit SampleFrom(Arguments& arguments)
      : Directed(arguments), slot_(arguments.Slot()), label_(arguments.Word()) {
    for (const int64_t bits : arguments.Ints(0))
      std::memcpy(&totals_.emplace_back(), &bits, sizeof bits);
    arguments.Check(arguments.ok() &&
                    context_.passes[slot_].seeds.size() == 3 &&
                    !totals_.empty());
    TakeInputs(arguments, std::max<size_t>(totals_.size(), 1));
  }

  void StartPass() override {
    pass_ = context_.passes.TakeInTurn(slot_);
    context_.wants_bookmark = true;
    draws_ = DrawsFrom(0);
    Directed::StartPass();
  }

  void SpendPass() override {
    context_.passes.TakeInTurn(slot_);
    Directed::SpendPass();
  }

  void Describe(ChoosingSteps* out) const override {
    std::vector<double> shares;
    for (size_t i = 0; i < totals_.size(); ++i)
      shares.push_back((totals_[i] - (i ? totals_[i - 1] : 0)) /
                       totals_.back());
    out->Add(
        absl::StrCat("sample_from_datasets with seed ", label_, " and weights ",
                     absl::StrJoin(shares, " ",
                                   [](std::string* text, double share) {
                                     absl::StrAppend(
                                         text, std::round(share * 1e4) / 1e4);
                                   }),
                     stops_ ? " until one ends" : ""),
        slot_);
  }

  void Save(BookmarkWriter* out) const override {
    Directed::Save(out);
    out->Put(pass_);
    out->Put(context_.passes[slot_].next);
    out->Put(draws_.taken());
  }

  void Restore(BookmarkReader* in) override {
    Directed::Restore(in);
    pass_ = in->GetBelow(kEndless);
    context_.passes.SetNext(slot_, in->GetBelow(kEndless));
    draws_ = DrawsFrom(in->Get());
  }

 private:
  Draws DrawsFrom(uint64_t taken) const {
    const std::vector<int64_t>& own = context_.passes[slot_].seeds;
    if (own.size() != 3) return Draws();
    return own[2] ? Draws::OfPass({own[0], own[1]}, pass_, taken)
                  : Draws({own[0], own[1]}, taken);
  }

  // Stock seeds a stateless multinomial with two draws.
  Outcome NextChoice() override {
    const uint32_t first = draws_.Next();
    const double drawn =
        Draws::FirstOfStateless(first, draws_.Next()) * totals_.back();
    choice_ = std::upper_bound(totals_.begin(), totals_.end() - 1, drawn) -
              totals_.begin();
    return Outcome::kElement;
  }

  const int slot_;
  const std::string label_;
  std::vector<double> totals_;
  uint64_t pass_ = 0;
  Draws draws_;
};

}  // namespace

TFSNAP_STAGE("choose", ChooseFrom);
TFSNAP_STAGE("sample", SampleFrom);

}  // namespace tfsnap
