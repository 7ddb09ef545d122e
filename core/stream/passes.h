// Numbers the passes of one iterator's steps, and holds their seeds.
//
// Each step whose results differ from pass to pass has a *slot* here. A slot
// starts from the step's *count*, which outlives iterators, and then numbers
// its passes alone. The count catches up as the loop receives elements. A step
// has a count for each *audience*, such as plain iteration or one host's share.
//
// A slot's words are these:
//
//   KEY USE     the number of the step's key, or -1; and which of its counts
//   PINNED      the first pass, whatever the count; or -1
//   PER_EPOCH   how many passes a whole iterator has, if they are finite
//   FOLLOWS     the slots before whose first pass it never starts
//   SOURCES     for a function, the slots that count the passes of its input
//   SEEDS SEEDS its own, and those of a shared pipeline
#ifndef TFSNAP_CORE_STREAM_PASSES_H_
#define TFSNAP_CORE_STREAM_PASSES_H_

#include <memory>
#include <string>
#include <vector>

#include "core/format/iterator_state.h"
#include "core/stream/step_state.h"

namespace tfsnap {

struct SlotSpec {
  std::shared_ptr<StepState> step;
  std::string use;
  int64_t pinned = -1, per_epoch = 0;
  std::vector<int64_t> follows, sources, seeds;
};

// The thread that chooses elements calls the methods that are not const.
class Passes {
 public:
  using Nexts = std::shared_ptr<const std::vector<int64_t>>;

  // `specs` must outlive this. With `takes_turns`, other iterators see each
  // pass as soon as it begins, as they do in stock.
  Passes(const std::vector<SlotSpec>& specs, std::string audience,
         bool takes_turns);

  int size() const { return slots_.size(); }
  bool takes_turns() const { return takes_turns_; }
  bool is_function(int slot) const { return !specs_[slot].sources.empty(); }
  const StepPasses& operator[](int slot) const { return slots_[slot]; }
  StepState& step(int slot) const { return *specs_[slot].step; }
  int64_t epoch() const;

  // Starts each slot from its count, or from `least_epoch` if that is later.
  void Begin(int64_t least_epoch);
  // Starts a slot from a state instead.
  void Adopt(int slot, StepPasses saved);
  // Those that the state does not have begin with the pass `first`.
  void AdoptIfMissing(int slot, int64_t first);

  // The number of a pass that begins now.
  int64_t Take(int slot);
  // The same for stock's shuffle, whose live iterators share one sequence.
  int64_t TakeInTurn(int slot);
  void SetNext(int slot, int64_t next);
  // Each slot's `next`. It is the same object for as long as they stay.
  const Nexts& nexts();

  // The loop has received an element by which these passes had begun.
  void Publish(const std::vector<int64_t>& nexts) const;
  // Sets the counts after a restore, even back. If the state's epoch has not
  // `counted`, the next iterator takes that epoch again.
  void Reset(const std::vector<int64_t>& nexts, bool counted) const;
  // For a state: a slot, given its entry in nexts().
  StepPasses Saved(int slot, int64_t next) const;
  // Notes that the loop has received a first element, which may be all it
  // wants.
  void NoteLook() const;

 private:
  template <typename Use>
  void WithCount(int slot, const Use& use) const;
  bool counts(int slot) const {
    return specs_[slot].step && specs_[slot].pinned < 0;
  }

  const std::vector<SlotSpec>& specs_;
  const std::string audience_;
  const bool takes_turns_;
  std::vector<StepPasses> slots_;
  std::vector<bool> adopted_;
  Nexts nexts_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_PASSES_H_
