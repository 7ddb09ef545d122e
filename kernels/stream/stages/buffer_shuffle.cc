// "shuffle KEY PASSES_PER_EPOCH SIZE RESHUFFLE SEED SEED2 LABEL": stock's
// `shuffle`, whose order depends only on its seeds and on how many elements
// come.
//
// Seeds of 0 and 0 are drawn at random. LABEL is the seed as the user gave it.
#include <deque>

#include "kernels/stream/pass_counter.h"
#include "kernels/stream/step_state.h"
#include "tensorflow/core/lib/random/philox_random.h"
#include "tensorflow/core/platform/random.h"

namespace tfsnap {
namespace {

// The numbers of a Philox generator one by one, from any place.
class Draws {
 public:
  using Seeds = std::pair<int64_t, int64_t>;

  explicit Draws(Seeds seeds = {}, uint64_t taken = 0)
      : philox_(seeds.first, seeds.second), taken_(taken) {
    philox_.Skip(taken / 4);
    if (taken % 4) four_ = philox_();
  }

  uint32_t Next() {
    if (taken_ % 4 == 0) four_ = philox_();
    return four_[taken_++ % 4];
  }
  uint64_t taken() const { return taken_; }

 private:
  tensorflow::random::PhiloxRandom philox_;
  tensorflow::random::PhiloxRandom::ResultType four_;
  uint64_t taken_;
};

class BufferShuffle : public Stage {
 public:
  explicit BufferShuffle(Arguments& arguments)
      : Stage(arguments.context(), arguments.Input()),
        state_(StepState::Of(arguments.Word())),
        passes_(arguments, {state_, &state_->passes}),
        size_(arguments.Int(1)),
        reshuffles_(arguments.Flag()) {
    seeds_ = {arguments.Int(), 0};
    seeds_.second = arguments.Int();
    label_ = arguments.Word();
    if (seeds_ == Draws::Seeds())
      seeds_ = {tensorflow::random::New64(), tensorflow::random::New64()};
    std::lock_guard lock(state_->mu);
    seeds_ = *(state_->seeds = state_->seeds.value_or(seeds_));
  }

  void Start() override {
    pass_ = passes_.Take();
    draws_ = DrawsFrom(0);
    buffer_.clear();
    input_is_ = kUnstarted;
  }
  void Rewind() override { passes_.Rewind(); }

  Got Next(Ref* ref) override {
    if (input_is_ == kUnstarted) {
      input().Start();
      input_is_ = kRunning;
    }
    while (input_is_ == kRunning && buffer_.size() < size_) {
      const Got got = input().Next(ref);
      if (got == Got::kEnd) input_is_ = kEnded;
      if (got == Got::kElement) buffer_.push_back(std::move(*ref));
      if (got != Got::kEnd && got != Got::kElement) return got;
    }
    if (buffer_.empty()) return Got::kEnd;
    Ref& chosen = buffer_[draws_.Next() % buffer_.size()];
    std::swap(chosen, buffer_.front());
    *ref = std::move(buffer_.front());
    buffer_.pop_front();
    return Got::kElement;
  }

  std::string Describe() const override {
    return absl::StrCat(
        "shuffle(", size_ < kEndless ? absl::StrCat(size_) : "all",
        ") with seed ", label_, reshuffles_ ? "" : " and no reshuffling");
  }
  int64_t buffered() const override { return buffer_.size(); }
  void Save(BookmarkWriter* out) const override {
    passes_.Save(out);
    out->Put(seeds_.first);
    out->Put(seeds_.second);
    out->Put(pass_);
    out->Put(draws_.taken());
    out->Put(input_is_);
    SaveRefs(buffer_, out);
  }
  void Restore(BookmarkReader* in) override {
    passes_.Restore(in);
    seeds_.first = in->Get();
    seeds_.second = in->Get();
    pass_ = in->Get();
    draws_ = DrawsFrom(in->Get());
    input_is_ = Input(in->GetBelow(3));
    RestoreRefs(in, &buffer_);
    if (!in->ok()) return;
    // The later epochs of an unseeded shuffle, too, go on as they would have.
    std::lock_guard lock(state_->mu);
    context_.seeds_changed |= std::exchange(state_->seeds, seeds_) != seeds_;
  }

 private:
  enum Input { kUnstarted, kRunning, kEnded };

  // Each pass has as its seeds the next two draws of the shuffle's own.
  Draws DrawsFrom(uint64_t taken) const {
    if (!reshuffles_) return Draws(seeds_, taken);
    Draws of_seeds(seeds_, 2 * pass_);
    const int64_t first = of_seeds.Next();
    return Draws({first, of_seeds.Next()}, taken);
  }

  const std::shared_ptr<StepState> state_;
  PassCounter passes_;
  const size_t size_;
  const bool reshuffles_;
  Draws::Seeds seeds_;
  std::string label_;

  uint64_t pass_ = 0;
  Draws draws_;
  Input input_is_ = kUnstarted;
  std::deque<Ref> buffer_;
};

TFSNAP_STAGE("shuffle", BufferShuffle);

}  // namespace
}  // namespace tfsnap
