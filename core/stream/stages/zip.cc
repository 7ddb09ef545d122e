// "zip SIDES": an element of each input, side by side, until one of them ends.
#include "core/stream/arguments.h"

namespace tfsnap {

namespace {

// A ref's origin has a ref of each side.
class ZipStage : public Stage {
 public:
  explicit ZipStage(Arguments& arguments)
      : Stage(arguments.context(), nullptr) {
    inputs_.resize(arguments.Int(1, 1 << 16));
    std::generate(inputs_.rbegin(), inputs_.rend(),
                  [&] { return arguments.Input(); });
    for (const auto& side : inputs_) columns_ += side->columns();
    context_.reads_all = false;
  }

  int columns() const override { return columns_; }
  ViewStage* Stored() override { return nullptr; }
  Gives gives() const override { return Gives::kOther; }

  void StartPass() override {
    taken_.clear();
    has_ended_ = false;
    for (const auto& side : inputs_) side->Start();
  }

  // As in stock, an error on one side costs the others their elements.
  Outcome Choose(Ref* ref) override {
    while (!has_ended_ && taken_.size() < inputs_.size()) {
      const Outcome outcome = inputs_[taken_.size()]->Next(ref);
      if (outcome == Outcome::kNotYet || outcome == Outcome::kFailed)
        return outcome;
      if (outcome == Outcome::kLost && IsWhole(taken_)) error_ = context_.error;
      has_ended_ = outcome == Outcome::kEnd;
      if (!has_ended_)
        taken_.push_back(outcome == Outcome::kLost ? Ref() : std::move(*ref));
    }
    Sides sides = std::exchange(taken_, {});
    if (!IsWhole(sides)) return context_.Fail(error_);
    if (has_ended_) return Outcome::kEnd;
    *ref = RefTo(std::move(sides));
    return Outcome::kElement;
  }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    Table table;
    for (size_t side = 0; side < inputs_.size(); ++side) {
      std::vector<Ref> own;
      own.reserve(refs.size());
      for (const Ref& ref : refs) own.push_back(ref.As<Sides>()[side]);
      const auto wanted = request.wanted.begin() + table.size();
      TFSNAP_ASSIGN(Table part,
                    inputs_[side]->Compute(
                        own, {{wanted, wanted + inputs_[side]->columns()},
                              request.peek,
                              request.shapes_only}));
      absl::c_move(part, std::back_inserter(table));
    }
    return table;
  }

  Key KeyOf(const Ref& ref) const override {
    const Sides& sides = ref.As<Sides>();
    Key key = input().KeyOf(sides[0]);
    for (size_t side = 1; side < sides.size(); ++side) {
      const Key other = inputs_[side]->KeyOf(sides[side]);
      key = key.Within(Hash(other.pass, other.InPass()));
    }
    return key;
  }

  void Describe(ChoosingSteps* out) const override {
    out->Add(absl::StrCat("zip of ", inputs_.size(), " streams"));
  }

  void Save(BookmarkWriter* out) const override {
    out->Put(has_ended_);
    out->Put(taken_.size());
    for (size_t side = 0; side < taken_.size(); ++side) {
      out->Put(taken_[side].origin != nullptr);
      if (taken_[side].origin) inputs_[side]->SaveRef(taken_[side], out);
    }
  }

  void Restore(BookmarkReader* in) override {
    has_ended_ = in->Get();
    taken_.resize(in->GetBelow(inputs_.size()));
    for (size_t side = 0; side < taken_.size(); ++side) {
      if (in->Get()) taken_[side] = inputs_[side]->RestoreRef(in);
    }
    error_ = InvalidArgument(
        "A side of this `zip` failed before the iterator's state was taken.");
  }

  void SaveRef(const Ref& ref, BookmarkWriter* out) const override {
    for (size_t side = 0; side < inputs_.size(); ++side)
      inputs_[side]->SaveRef(ref.As<Sides>()[side], out);
  }

  Ref RestoreRef(BookmarkReader* in) override {
    Sides sides;
    for (const auto& side : inputs_) sides.push_back(side->RestoreRef(in));
    return RefTo(std::move(sides));
  }

 private:
  using Sides = std::vector<Ref>;

  static bool IsWhole(const Sides& sides) {
    return absl::c_all_of(sides,
                          [](const Ref& ref) { return ref.origin != nullptr; });
  }

  static Ref RefTo(Sides sides) {
    const int64_t examples = sides[0].examples;
    return {std::make_shared<Sides>(std::move(sides)), 0, examples};
  }

  int columns_ = 0;
  Sides taken_;  // For the next element. One that has failed has no origin.
  absl::Status error_;
  bool has_ended_ = false;
};

}  // namespace

TFSNAP_STAGE("zip", ZipStage);

}  // namespace tfsnap
