// "cache SLOT FIRST_SLOT": stock's `cache` in memory. The stages before it have
// the slots from FIRST_SLOT up to its own.
//
// Every pass goes through the stages before it, in the order of the first pass.
// That costs little, since values and verdicts are remembered, and it lets a
// restore go to any element while the cache is still empty.
#include "core/base/size_of.h"
#include "core/stream/numbered_stage.h"

namespace tfsnap {
namespace {

class Cache : public NumberedStage {
 public:
  explicit Cache(Arguments& arguments)
      : NumberedStage(arguments.context(), arguments.Input()),
        slot_(arguments.Slot()),
        first_slot_(arguments.Int(0, slot_)) {
    arguments.Check(arguments.ok() && context_.program.slots[slot_].step);
    context_.reads_all = false;
  }

  void StartPass() override {
    for (int slot = first_slot_; slot < slot_; ++slot)
      context_.passes.SetNext(slot, context_.passes[slot].first);
    input().ForEach([](Stage& stage) { stage.Rewind(); });
    NumberedStage::StartPass();
    Open();
    // Hosts could disagree on what their earlier iterators have done.
    is_full_ |= cached_->is_full && !context_.program.among_hosts &&
                context_.to_replay == 0 && context_.passes[slot_].next == 0;
    next_ = (context_.passes.Take(slot_) - context_.passes[slot_].first) %
                kMostPasses
            << kPlaceBits;
  }
  void SpendPass() override {}
  Key KeyOf(const Ref& ref) const override {
    Key key = NumberedStage::KeyOf(ref);
    key.copy = Hash(key.copy, std::exchange(key.pass, ref.index >> kPlaceBits));
    return key;
  }

  // Stock's cache has no trace of an error once it is full. Here that holds
  // only under ignore_errors, since it fills ahead of a loop that may have
  // stopped.
  void NoteErrorsAreIgnored() override { errors_are_ignored_ = true; }
  Outcome Choose(Ref* ref) override {
    Outcome outcome;
    while ((outcome = NumberedStage::Choose(ref)) == Outcome::kLost &&
           is_full_ && errors_are_ignored_ &&
           !absl::IsDataLoss(context_.error)) {
      if (context_.OutOfTime()) return Outcome::kNotYet;
    }
    if (outcome == Outcome::kEnd && context_.needed)
      cached_->is_full = is_full_ = true;
    return outcome;
  }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    std::vector<Ref> missing;
    std::vector<int64_t> numbers;
    std::unique_lock lock(cached_->mu);
    auto& values = cached_->values;
    for (const Ref& ref : refs) {
      const size_t place = PlaceOf(ref);
      if (place < values.size() && values[place]) continue;
      missing.push_back(ref.As<Ref>());
      numbers.push_back(PlaceOf(ref));
    }
    if (!missing.empty()) {
      lock.unlock();
      TFSNAP_ASSIGN(const Table table,
                    Owned(input().Compute(missing, Request::All(columns()))));
      lock.lock();
      for (size_t i = 0; i < numbers.size(); ++i) {
        if (numbers[i] >= SizeOf(values)) values.resize(numbers[i] + 1);
        if (!values[numbers[i]])
          values[numbers[i]] = std::make_shared<Arrays>(ElementOf(table, i));
      }
    }
    std::vector<const Arrays*> elements;
    for (const Ref& ref : refs) elements.push_back(values[PlaceOf(ref)].get());
    return TableOf(elements, request.wanted);
  }

  void Describe(ChoosingSteps* out) const override { out->Add("cache", slot_); }
  void Save(BookmarkWriter* out) const override {
    out->Put(next_ | (is_full_ ? kIsFull : 0));
  }
  void Restore(BookmarkReader* in) override {
    NumberedStage::Restore(in);
    is_full_ = next_ & kIsFull;
    next_ &= ~kIsFull;
    context_.passes.AdoptIfMissing(slot_, 0);
    context_.passes.SetNext(slot_, (next_ >> kPlaceBits) + 1);
  }
  absl::Status FinishRestore() override {
    Open();
    return absl::OkStatus();
  }

 private:
  // An element's number has its pass in the high bits.
  static constexpr int kPlaceBits = 32;
  static constexpr int64_t kMostPasses = int64_t{1} << 30;
  static constexpr int64_t kIsFull = kMostPasses
                                     << kPlaceBits;  // In a bookmark.
  static int64_t PlaceOf(const Ref& ref) {
    return ref.index & ((int64_t{1} << kPlaceBits) - 1);
  }

  // Other seeds, as in a shared pipeline or after a restore, give other
  // elements.
  void Open() {
    if (cached_) return;
    uint64_t order = 0;
    for (int slot = first_slot_; slot < slot_; ++slot) {
      order = Hash(order, context_.passes[slot].first);
      for (const int64_t seed : context_.passes[slot].seeds)
        order = Hash(order, seed);
    }
    StepState& step = context_.passes.step(slot_);
    std::unique_lock lock(step.mu);
    auto& cached = step.cached[order];
    cached_ = cached = cached ? cached : std::make_shared<CachedPass>();
    lock.unlock();
    int place = 0;
    input().ForEach([&](Stage& stage) { stage.RememberIn(cached_, place++); });
  }

  // The cache outlives the reads in which cells may lie.
  static absl::StatusOr<Table> Owned(absl::StatusOr<Table> table) {
    TFSNAP_TRY(table.status());
    for (Values& column : *table) {
      if (auto stacked = column.Stack(0); stacked.ok()) {
        column = Values(*std::move(stacked));
        continue;
      }
      Arrays cells;
      for (const Array& cell : column.cells()) {
        TFSNAP_ASSIGN(Array tensor, cell.Whole());
        cells.emplace_back(std::move(tensor));
      }
      column = Values(std::move(cells));
    }
    return table;
  }

  const int slot_, first_slot_;
  std::shared_ptr<CachedPass> cached_;
  bool is_full_ = false, errors_are_ignored_ = false;
};

TFSNAP_STAGE("cache", Cache);

}  // namespace
}  // namespace tfsnap
