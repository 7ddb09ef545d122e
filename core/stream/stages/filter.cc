// "filter EXAMINING FUNCTION"
#include "core/stream/examining_stage.h"

namespace tfsnap {
namespace {

class Filter : public ExaminingStage {
 public:
  explicit Filter(Arguments& arguments)
      : ExaminingStage(arguments), predicate_(arguments, input().columns()) {
    arguments.Check(predicate_.results() == 1);
    context_.has_filter = true;
  }

  Outcome Choose(Ref* ref) override {
    for (Examined next;;) {
      if (const Outcome outcome = NextExamined(&next);
          outcome != Outcome::kElement)
        return outcome;
      if (!next.verdict) continue;
      *ref = std::move(next.ref);
      return Outcome::kElement;
    }
  }

  void Describe(ChoosingSteps* out) const override { out->Add("filter"); }

  Ref RestoreRef(BookmarkReader* in) override {
    return restored_.emplace_back(input().RestoreRef(in));
  }
  // The rows in later buffers have passed a filter, but perhaps another one.
  absl::Status FinishRestore() override {
    constexpr size_t kAtOnce = 256;
    const std::vector<Ref> restored = std::exchange(restored_, {});
    for (size_t i = 0; context_.program.repeatable && i < restored.size();
         i += kAtOnce) {
      const Refs refs = Refs(restored).subspan(i, kAtOnce);
      std::vector<Examined> rows(refs.size());
      std::vector<Examined*> block;
      for (Examined& row : rows) block.push_back(&row);
      // An error in reading them comes again when it is their turn.
      if (const absl::Status status = Examine(block, refs);
          absl::IsCancelled(status))
        return status;
      if (absl::c_any_of(
              rows, [](const Examined& row) { return row.verdict == 0; })) {
        return FailedPrecondition(
            "The iterator's state has rows that this dataset's `filter` "
            "rejects, so it is from one "
            "with another filter. Build the dataset as it was, or start "
            "afresh.");
      }
    }
    return absl::OkStatus();
  }

 private:
  int LeastBlock() const override { return predicate_.threads(); }
  absl::Status Examine(Block block, Refs refs) override {
    return Judge(predicate_, block, refs);
  }

  ElementFunction predicate_;
  std::vector<Ref> restored_;
};

TFSNAP_STAGE("filter", Filter);

}  // namespace
}  // namespace tfsnap
