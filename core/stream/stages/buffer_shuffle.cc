// "shuffle SLOT SIZE RESHUFFLE LABEL [TURN TURNS]": stock's `shuffle`, whose
// order depends only on its two seeds and on how many elements come. LABEL is
// the seed as the user gave it. A shuffle that a pipeline has TURNS times gives
// its orders to each of them in turn.
#include <deque>

#include "core/fetch/batch_limit.h"
#include "core/order/philox.h"
#include "core/stream/arguments.h"

namespace tfsnap {
namespace {

class BufferShuffle : public Stage {
 public:
  explicit BufferShuffle(Arguments& arguments)
      : Stage(arguments.context(), arguments.Input()),
        slot_(arguments.Slot()),
        size_(arguments.Int(1)),
        reshuffles_(arguments.Flag()),
        label_(arguments.Word()) {
    context_.checks_all_rows |= context_.has_filter;
    if (arguments.HasMore()) {
      turn_ = arguments.Int(0);
      turns_ = arguments.Int(1);
    }
    arguments.Check(arguments.ok() && context_.passes[slot_].seeds.size() == 2);
  }

  void StartPass() override {
    SpendPass();
    pass_ = context_.passes[slot_].next - 1;
    draws_ = DrawsFrom(0);
    buffer_.clear();
    input_is_ = kRunning;
    input().Start();
  }
  void SpendPass() override {
    context_.passes.TakeInTurn(slot_);
    context_.wants_bookmark = true;
  }

  Outcome Choose(Ref* ref) override {
    while (input_is_ == kRunning && buffer_.size() < size_) {
      if (buffer_.size() >= most_rows_) {
        context_.error = absl::ResourceExhaustedError(
            absl::StrCat("The buffer of a `shuffle` has ", most_rows_,
                         " rows, and more would take over half of the memory "
                         "that this process can have. Use a smaller buffer, or "
                         "`global_shuffle` before `repeat`."));
        return Outcome::kFailed;
      }
      const Outcome outcome = input().Next(ref);
      if (outcome == Outcome::kEnd) input_is_ = kEnded;
      if (outcome == Outcome::kElement) buffer_.push_back(std::move(*ref));
      if (outcome != Outcome::kEnd && outcome != Outcome::kElement)
        return outcome;
    }
    if (buffer_.empty()) return Outcome::kEnd;
    Ref& chosen = buffer_[draws_.Next() % buffer_.size()];
    std::swap(chosen, buffer_.front());
    *ref = std::move(buffer_.front());
    buffer_.pop_front();
    return Outcome::kElement;
  }

  void Describe(ChoosingSteps* out) const override {
    out->Add(
        absl::StrCat("shuffle(", size_ < kEndless ? absl::StrCat(size_) : "all",
                     ") with seed ", label_,
                     reshuffles_ ? "" : " and no reshuffling"),
        slot_);
  }
  void DropGone() override {
    Stage::DropGone();
    DropGoneFrom(input(), &buffer_);
  }
  void FreeBuffers() override { buffer_.clear(); }
  int64_t buffered() const override { return buffer_.size(); }
  void Save(BookmarkWriter* out) const override {
    out->Put(pass_);
    out->Put(draws_.taken());
    // With the passes that it has spent since this one.
    out->Put(input_is_ + kStates * (context_.passes[slot_].next - pass_ - 1));
    SaveRefs(buffer_, out);
  }
  void Restore(BookmarkReader* in) override {
    pass_ = in->GetBelow(kEndless);
    draws_ = DrawsFrom(in->Get());
    const uint64_t word = in->GetBelow(kEndless);
    input_is_ = word % kStates == kEnded ? kEnded : kRunning;
    context_.passes.SetNext(slot_, pass_ + 1 + word / kStates);
    RestoreRefs(in, &buffer_);
  }

 private:
  enum Input { kRunning = 1, kEnded, kStates };  // As bookmarks have them.

  Draws DrawsFrom(uint64_t taken) const {
    const std::vector<int64_t>& own = context_.passes[slot_].seeds;
    if (own.size() != 2) return Draws();
    if (!reshuffles_) return Draws({own[0], own[1]}, taken);
    return Draws::OfPass({own[0], own[1]}, pass_ * turns_ + turn_, taken);
  }

  const int slot_;
  const size_t size_;
  const bool reshuffles_;
  const std::string label_;
  // Each takes at least its ref, and then its part of a read.
  const size_t most_rows_ = MemoryLimit() / (2 * sizeof(Ref));

  uint64_t turn_ = 0, turns_ = 1, pass_ = 0;
  Draws draws_;
  Input input_is_ = kRunning;
  std::deque<Ref> buffer_;
};

TFSNAP_STAGE("shuffle", BufferShuffle);

}  // namespace
}  // namespace tfsnap
