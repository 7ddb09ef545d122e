// "repeat TIMES SPARE_PASS COUNTED". TIMES of -1 is for ever.
//
// Stock's repeat begins one more pass after its last, which uses up a shuffle's
// seeds; SPARE_PASS does the same. COUNTED says that other iterators see how
// many passes have begun, so none may begin before the consumer needs it.
#include "kernels/stream/arguments.h"

namespace tfsnap {
namespace {

class RepeatStage : public Stage {
 public:
  explicit RepeatStage(Arguments& arguments)
      : Stage(arguments.context(), arguments.Input()),
        times_(arguments.Int(-1)),
        spare_pass_(arguments.Flag()),
        counted_(arguments.Flag()) {}

  void Start() override {
    done_ = 0;
    fruitless_ = true;
    if (times_ != 0) input().Start();
  }

  Got Next(Ref* ref) override {
    while (done_ != times_) {
      const Got got = input().Next(ref);
      if (got == Got::kElement || got == Got::kLost) fruitless_ = false;
      if (got != Got::kEnd) return got;
      if (times_ < 0 && fruitless_) break;  // It would never give anything.
      if ((counted_ && !context_.awaited) || context_.OutOfTime())
        return Got::kNotYet;
      fruitless_ = true;
      if (++done_ != times_ || spare_pass_) input().Start();
    }
    return Got::kEnd;
  }

  std::string Describe() const override {
    return absl::StrCat("repeat ", times_);
  }
  void Save(BookmarkWriter* out) const override {
    out->Put(done_);
    out->Put(fruitless_);
  }
  void Restore(BookmarkReader* in) override {
    done_ = in->Get();
    fruitless_ = in->Get();
  }

 private:
  const int64_t times_;
  const bool spare_pass_, counted_;
  int64_t done_ = 0;
  bool fruitless_ = true;  // Whether this pass has given nothing so far.
};

TFSNAP_STAGE("repeat", RepeatStage);

}  // namespace
}  // namespace tfsnap
