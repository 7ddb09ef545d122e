// "map EXAMINING WHEN HAS_FUNCTION [FUNCTION]", where WHEN is one of these:
//
//   0  The function runs when its element is computed, if that ever happens.
//   1  It runs as each element passes, so that its errors and effects come in
//      stock's order. The values are kept with the element.
//   2  The same, and its errors decide which elements come.
//
// Without a function it only computes its input, to bring out the errors.
#include "core/stream/examining_stage.h"

namespace tfsnap {
namespace {

class Map : public ExaminingStage {
 public:
  explicit Map(Arguments& arguments)
      : ExaminingStage(arguments), when_(When(arguments.Int(0, 2))) {
    if (arguments.Flag()) function_.emplace(arguments, input().columns());
  }

  int columns() const override {
    return function_ ? function_->results() : input().columns();
  }
  ViewStage* Stored() override { return nullptr; }
  Gives gives() const override {
    return when_ == kLate ? Stage::gives() : Gives::kOther;
  }
  bool chooses() const override { return false; }
  Key KeyOf(const Ref& ref) const override {
    return input().KeyOf(Unwrap(ref));
  }

  Outcome Choose(Ref* ref) override {
    // No error came between a bookmark and the position that is restored.
    const bool now =
        when_ == kDeciding || (when_ == kInPassing && !context_.to_replay);
    Examined next;
    const Outcome outcome = NextExamined(&next, now);
    if (outcome == Outcome::kElement)
      *ref = Wrap(std::move(next.ref), std::move(next.values));
    return outcome;
  }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    if (when_ == kLate) return Apply(refs, request);
    std::vector<Ref> missing;
    for (const Ref& ref : refs) {
      if (ref.As<Kept>().values.empty())
        missing.push_back(ref.As<Kept>().input);
    }
    Table computed;
    if (!missing.empty()) {
      TFSNAP_ASSIGN(computed, Apply(missing, request));
      if (missing.size() == refs.size()) return computed;
    }
    std::deque<Arrays> fresh;
    std::vector<const Arrays*> elements;
    for (const Ref& ref : refs) {
      const Arrays& kept = ref.As<Kept>().values;
      elements.push_back(
          kept.empty() ? &fresh.emplace_back(ElementOf(computed, fresh.size()))
                       : &kept);
    }
    return TableOf(elements, request.wanted);
  }

  void SaveRef(const Ref& ref, BookmarkWriter* out) const override {
    input().SaveRef(Unwrap(ref), out);
  }
  Ref RestoreRef(BookmarkReader* in) override {
    return Wrap(input().RestoreRef(in), {});
  }

 private:
  enum When { kLate, kInPassing, kDeciding };
  struct Kept {
    Ref input;
    Arrays values;  // Empty after a restore, or if a cache has them.
  };

  const Ref& Unwrap(const Ref& ref) const {
    return when_ == kLate ? ref : ref.As<Kept>().input;
  }
  Ref Wrap(Ref ref, Arrays values) const {
    if (when_ == kLate) return ref;
    const int64_t examples = ref.examples;
    return {std::make_shared<Kept>(Kept{std::move(ref), std::move(values)}), 0,
            examples};
  }

  absl::StatusOr<Table> Apply(Refs refs, const Request& request,
                              std::vector<absl::Status>* errors = nullptr) {
    return function_ ? function_->Apply(input(), refs, request, errors)
                     : input().Compute(refs, request);
  }

  int LeastBlock() const override {
    return function_ && function_->threads() > 1 ? 4 * function_->threads() : 1;
  }

  absl::Status Examine(Block block, Refs refs) override {
    std::vector<absl::Status> errors(block.size());
    TFSNAP_ASSIGN(const Table table,
                  Apply(refs, Request::All(columns()), &errors));
    for (size_t i = 0; i < block.size(); ++i) {
      block[i]->error = errors[i];
      if (!errors[i].ok()) continue;
      block[i]->verdict = 0;
      block[i]->values = ElementOf(table, i);
    }
    return absl::OkStatus();
  }

  const When when_;
  std::optional<ElementFunction> function_;
};

TFSNAP_STAGE("map", Map);

}  // namespace
}  // namespace tfsnap
