// "enumerate START": adds a first column, which counts the elements.
#include "core/stream/numbered_stage.h"

namespace tfsnap {
namespace {

class Enumerate : public NumberedStage {
 public:
  explicit Enumerate(Arguments& arguments)
      : NumberedStage(arguments.context(), arguments.Input()),
        start_(arguments.Int()) {}

  int columns() const override { return input().columns() + 1; }

  // Stock zips with a range, which moves on even if the element fails.
  Outcome Choose(Ref* ref) override {
    const Outcome outcome = NumberedStage::Choose(ref);
    next_ += outcome == Outcome::kLost;
    return outcome;
  }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    std::vector<Ref> inner;
    TFSNAP_ASSIGN(Array numbers,
                  NewArray(DType::kInt64, {static_cast<int64_t>(refs.size())}));
    for (const Ref& ref : refs) {
      numbers.as<int64_t>()[inner.size()] = start_ + ref.index;
      inner.push_back(ref.As<Ref>());
    }
    const Request rest{{request.wanted.begin() + 1, request.wanted.end()},
                       request.peek};
    TFSNAP_ASSIGN(Table table, input().Compute(inner, rest));
    table.insert(table.begin(), Values(std::move(numbers)));
    return table;
  }

  void Describe(ChoosingSteps* out) const override {
    out->Add(absl::StrCat("enumerate ", start_));
  }

 private:
  const int64_t start_;
};

TFSNAP_STAGE("enumerate", Enumerate);

}  // namespace
}  // namespace tfsnap
