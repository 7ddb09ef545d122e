// "filter EXAMINING FUNCTION"
#include "kernels/stream/examining_stage.h"

namespace tfsnap {
namespace {

class Filter : public ExaminingStage {
 public:
  explicit Filter(Arguments& arguments)
      : ExaminingStage(arguments), predicate_(arguments, input().columns()) {
    arguments.Check(predicate_.results() == 1);
  }

  Got Next(Ref* ref) override {
    for (Examined next;;) {
      if (const Got got = NextExamined(&next); got != Got::kElement) return got;
      if (!next.verdict) continue;
      *ref = std::move(next.ref);
      return Got::kElement;
    }
  }

  std::string Describe() const override { return "filter"; }

 private:
  int LeastBlock() const override { return predicate_.threads(); }
  absl::Status Examine(Block block, Refs refs) override {
    return Judge(predicate_, block, refs);
  }

  ElementFunction predicate_;
};

TFSNAP_STAGE("filter", Filter);

}  // namespace
}  // namespace tfsnap
