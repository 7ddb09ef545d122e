// "slice START STRIDE LIMIT": skip, take and shard. A LIMIT of -1 is none.
#include "core/stream/arguments.h"

namespace tfsnap {
namespace {

class Slice : public Stage {
 public:
  explicit Slice(Arguments& arguments)
      : Stage(arguments.context(), arguments.Input()),
        start_(arguments.Int(0)),
        stride_(arguments.Int(1)),
        limit_(arguments.Int(-1)) {}

  void StartPass() override {
    to_skip_ = start_;
    given_ = 0;
    if (limit_ != 0) input().Start();
  }

  void SpendPass() override {
    if (limit_ != 0) input().SpendPass();
  }

  Outcome Choose(Ref* ref) override {
    if (given_ == limit_) return Outcome::kEnd;
    for (;; --to_skip_) {
      if (const Outcome outcome = input().Next(ref);
          outcome != Outcome::kElement)
        return outcome;
      if (to_skip_ == 0) break;
    }
    to_skip_ = stride_ - 1;
    ++given_;
    return Outcome::kElement;
  }

  void Describe(ChoosingSteps* out) const override {
    out->Add(absl::StrCat("slice ", start_, " ", stride_, " ", limit_));
  }
  void Save(BookmarkWriter* out) const override {
    out->Put(to_skip_);
    out->Put(given_);
  }
  void Restore(BookmarkReader* in) override {
    to_skip_ = in->Get();
    given_ = in->Get();
  }

 private:
  const int64_t start_, stride_, limit_;
  int64_t to_skip_ = 0, given_ = 0;
};

TFSNAP_STAGE("slice", Slice);

}  // namespace
}  // namespace tfsnap
