#include "core/stream/passes.h"

#include "core/base/log.h"
#include "core/view/node.h"

namespace tfsnap {
namespace {

// Building a model and printing a batch or two take fewer.
constexpr int kManyLooks = 5;

}  // namespace

template <typename Use>
void Passes::WithCount(int slot, const Use& use) const {
  const SlotSpec& spec = specs_[slot];
  if (!spec.step) return;
  std::lock_guard lock(spec.step->mu);
  use(spec.step->counts[absl::StrCat(audience_, "/", spec.use)]);
}

Passes::Passes(const std::vector<SlotSpec>& specs, std::string audience,
               bool takes_turns)
    : specs_(specs),
      audience_(std::move(audience)),
      takes_turns_(takes_turns),
      slots_(specs.size()),
      adopted_(specs.size()) {
  for (int i = 0; i < size(); ++i) {
    slots_[i].seeds = specs[i].seeds;
    if (!specs[i].step) continue;
    std::lock_guard lock(step(i).mu);
    const auto adopted = step(i).adopted.find(specs[i].seeds);
    if (adopted != step(i).adopted.end()) slots_[i].seeds = adopted->second;
  }
}

int64_t Passes::epoch() const {
  int64_t epoch = 0;
  for (const StepPasses& slot : slots_) epoch = std::max(epoch, slot.first);
  return epoch;
}

void Passes::Begin(int64_t least_epoch) {
  bool has_many_looks = false;
  for (int i = 0; i < size(); ++i) {
    int64_t& first = slots_[i].first = std::max<int64_t>(specs_[i].pinned, 0);
    if (!counts(i)) continue;
    WithCount(i, [&](StepState::Count& count) {
      first = std::max(count.next, Times(least_epoch, specs_[i].per_epoch));
      if (takes_turns_) count.next = first + 1;
      has_many_looks |= count.looks == kManyLooks;
    });
  }
  for (int i = 0; i < size(); ++i) {
    for (const int64_t other : specs_[i].follows) {
      if (counts(i))
        slots_[i].first = std::max(slots_[i].first, slots_[other].first);
    }
    SetNext(i, slots_[i].first);
    adopted_[i] = true;
  }
  if (!has_many_looks) return;
  // Many programs turn warnings off, and this one is about wrong data.
  Log(Severity::kError)
      << "tfsnap: " << kManyLooks
      << " iterators in a row have given only their first batch. Each "
         "such look leaves the "
         "epoch as it is, so this iterator gives that batch again. For "
         "new batches, keep "
         "one iterator, or use `at_epoch`.";
}

void Passes::Adopt(int slot, StepPasses saved) {
  if (slots_[slot].seeds.size() != saved.seeds.size() && !saved.seeds.empty())
    saved.seeds = slots_[slot].seeds;
  slots_[slot] = std::move(saved);
  adopted_[slot] = true;
  nexts_.reset();
}

void Passes::AdoptIfMissing(int slot, int64_t first) {
  if (!adopted_[slot]) Adopt(slot, {first, first, slots_[slot].seeds});
}

int64_t Passes::Take(int slot) {
  SetNext(slot, slots_[slot].next + 1);
  return slots_[slot].next - 1;
}

int64_t Passes::TakeInTurn(int slot) {
  if (!takes_turns_ || !counts(slot) || slots_[slot].next == slots_[slot].first)
    return Take(slot);
  WithCount(slot, [&](StepState::Count& count) {
    SetNext(slot, count.next = std::max(count.next, slots_[slot].next) + 1);
  });
  return slots_[slot].next - 1;
}

void Passes::SetNext(int slot, int64_t next) {
  if (std::exchange(slots_[slot].next, next) != next) nexts_.reset();
}

const Passes::Nexts& Passes::nexts() {
  if (nexts_) return nexts_;
  std::vector<int64_t> nexts;
  for (int i = 0; i < size(); ++i) {
    int64_t next = std::max(slots_[i].next, slots_[i].first + 1);
    for (const int64_t source : specs_[i].sources)
      next = std::max(
          next, slots_[i].first + slots_[source].next - slots_[source].first);
    nexts.push_back(next);
  }
  return nexts_ = std::make_shared<std::vector<int64_t>>(std::move(nexts));
}

void Passes::Publish(const std::vector<int64_t>& nexts) const {
  for (int i = 0; i < size(); ++i) {
    if (!counts(i)) continue;
    WithCount(i, [&](StepState::Count& count) {
      count.next = std::max(count.next, nexts[i]);
      count.looks = 0;
    });
  }
}

void Passes::Reset(const std::vector<int64_t>& nexts, bool counted) const {
  for (int i = 0; i < size(); ++i) {
    WithCount(i, [&](StepState::Count& count) {
      if (counts(i)) count.next = counted ? nexts[i] : slots_[i].first;
      step(i).adopted[specs_[i].seeds] = slots_[i].seeds;
      count.looks = 0;
    });
  }
}

StepPasses Passes::Saved(int slot, int64_t next) const {
  if (takes_turns_ && counts(slot))
    WithCount(slot,
              [&](const auto& count) { next = std::max(next, count.next); });
  return {slots_[slot].first, next, slots_[slot].seeds};
}

void Passes::NoteLook() const {
  for (int i = 0; i < size(); ++i) {
    if (counts(i)) WithCount(i, [](StepState::Count& count) { ++count.looks; });
  }
}

}  // namespace tfsnap
