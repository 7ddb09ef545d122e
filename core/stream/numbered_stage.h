// The base of the stages whose elements are their input's, with a number each.
#ifndef TFSNAP_CORE_STREAM_NUMBERED_STAGE_H_
#define TFSNAP_CORE_STREAM_NUMBERED_STAGE_H_

#include "core/stream/arguments.h"

namespace tfsnap {

// A ref's origin is the input's ref, and its index is the number.
class NumberedStage : public Stage {
 public:
  void StartPass() override {
    next_ = 0;
    Stage::StartPass();
  }
  Outcome Choose(Ref* ref) override {
    const Outcome outcome = input().Next(ref);
    if (outcome == Outcome::kElement) *ref = Numbered(std::move(*ref), next_++);
    return outcome;
  }
  Key KeyOf(const Ref& ref) const override {
    return input().KeyOf(ref.As<Ref>());
  }
  ViewStage* Stored() override { return nullptr; }
  Gives gives() const override { return Gives::kOther; }

  void Save(BookmarkWriter* out) const override { out->Put(next_); }
  void Restore(BookmarkReader* in) override { next_ = in->Get(); }
  void SaveRef(const Ref& ref, BookmarkWriter* out) const override {
    out->PutNear(this, ref.index);
    InputFor(ref.index).SaveRef(ref.As<Ref>(), out);
  }
  Ref RestoreRef(BookmarkReader* in) override {
    int64_t number = in->GetNear(this);
    if (number < 0) number = 0, in->Fail();
    return Numbered(InputFor(number).RestoreRef(in), number);
  }

 protected:
  using Stage::Stage;

  virtual Stage& InputFor(int64_t /*number*/) const { return input(); }

  static Ref Numbered(Ref ref, int64_t number) {
    const int64_t examples = ref.examples;
    return {std::make_shared<Ref>(std::move(ref)), number, examples};
  }

  int64_t next_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_NUMBERED_STAGE_H_
