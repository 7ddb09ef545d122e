#include "core/stream/interleaving_stage.h"

#include "core/base/host_limits.h"
#include "core/base/interrupts.h"

namespace tfsnap {

namespace {

constexpr int64_t kMostInCycle = 1 << 20;

}  // namespace

InterleavingStage::InterleavingStage(Arguments& arguments, std::string method)
    : Stage(arguments.context(), arguments.Input()),
      method_(std::move(method)),
      cycle_(arguments.Int(0, kMostInCycle)),
      slot_(arguments.Slot(/*optional=*/cycle_ > 0)),
      block_(arguments.Int(1)),
      threads_(arguments.Int(-1, 1024)) {
  arguments.Check(arguments.ok() &&
                  (cycle_ > 0 || context_.passes[slot_].seeds.size() == 1));
}

void InterleavingStage::Describe(ChoosingSteps* out) const {
  out->Add(absl::StrCat(method_, " with cycle ",
                        cycle_ ? absl::StrCat(cycle_) : "AUTOTUNE",
                        " and block ", block_),
           slot_);
}

void InterleavingStage::StartPass() {
  int64_t cycle = cycle_;
  if (cycle == 0 && !context_.passes[slot_].seeds.empty())
    cycle = context_.passes[slot_].seeds[0];
  places_.assign(std::clamp<int64_t>(cycle, 1, kMostInCycle), {});
  turn_ = open_ = in_turn_ = 0;
  input_has_ended_ = false;
  upcoming_.clear();
  Stage::StartPass();
}

size_t InterleavingStage::MostUpcoming() const {
  return threads_ == 0 ? 0 : std::clamp<size_t>(places_.size(), 2, 64);
}

void InterleavingStage::ReadAhead(InnerDataset& inner) {
  if (threads_ == 0) return;
  // Most of them wait for a file, so there may be more than there are cores.
  if (!pool_)
    pool_.emplace("tfsnap_inner", threads_ > 0
                                      ? threads_
                                      : std::max(UsableCores(), kIoThreads));
  inner.ReadAhead(*pool_, is_stopped_);
}

// Gives kElement if it has added to `upcoming_`.
Outcome InterleavingStage::TakeOuter() {
  if (input_has_ended_) return Outcome::kEnd;
  Ref outer;
  const Outcome outcome = input().Next(&outer);
  input_has_ended_ = outcome == Outcome::kEnd;
  if (outcome == Outcome::kLost) upcoming_.push_back({nullptr, context_.error});
  if (outcome != Outcome::kElement)
    return outcome == Outcome::kLost ? Outcome::kElement : outcome;
  upcoming_.push_back(
      {std::make_shared<InnerDataset>(
           kind_.get(), &input(), std::make_shared<Ref>(std::move(outer)), 0),
       {}});
  ReadAhead(*upcoming_.back().inner);
  return outcome;
}

void InterleavingStage::LookAhead() {
  const bool awaited = std::exchange(context_.awaited, false),
             needed = std::exchange(context_.needed, false);
  while (upcoming_.size() < MostUpcoming() &&
         TakeOuter() == Outcome::kElement) {
  }
  context_.awaited = awaited;
  context_.needed = needed;
  context_.starved = nullptr;
}

Outcome InterleavingStage::TakeAhead() {
  while (upcoming_.size() < MostUpcoming() && !input_has_ended_) {
    const Outcome outcome = TakeOuter();
    if (outcome == Outcome::kNotYet || outcome == Outcome::kFailed)
      return outcome;
  }
  return Outcome::kElement;
}

void InterleavingStage::ListEarly(Early* early) const {
  for (const Upcoming& each : upcoming_) {
    if (each.inner) early->emplace_back(&input(), each.inner->outer().get());
  }
}

Outcome InterleavingStage::Fill(Place* place) {
  if (upcoming_.empty()) {
    if (const Outcome outcome = TakeOuter(); outcome != Outcome::kElement)
      return outcome;
  }
  const Upcoming next = std::move(upcoming_.front());
  upcoming_.pop_front();
  if (!next.inner) return context_.Fail(next.error);
  *place = {next.inner};
  ++open_;
  LookAhead();
  return Outcome::kElement;
}

void InterleavingStage::NextPlace() {
  in_turn_ = 0;
  if (++turn_ == places_.size()) turn_ = 0;
}

Outcome InterleavingStage::Choose(Ref* ref) {
  for (;;) {
    Place& place = places_[turn_];
    if (place.block && place.given < place.block->size()) {
      *ref = {place.block, static_cast<int64_t>(place.given++)};
      place.position = place.block->positions[place.given];
      if (++in_turn_ == block_) NextPlace();
      return Outcome::kElement;
    }
    if (!place.inner) {
      const Outcome outcome = Fill(&place);
      if (outcome == Outcome::kEnd && open_ > 0) {
        NextPlace();
      } else if (outcome != Outcome::kElement) {
        return outcome;
      }
      continue;
    }
    if (context_.OutOfTime()) return Outcome::kNotYet;
    InnerDataset::Piece piece = [&] {
      const Working working(*this);
      return place.inner->Take();
    }();
    if (MayPass(piece.error)) return context_.Fail(piece.error);
    place.block = std::move(piece.block);
    place.given = 0;
    if (place.block) {
      ReadAhead(*place.inner);
      continue;
    }
    place.position = piece.end;
    // As in stock, the place keeps its turn after an error, and loses it at an
    // end.
    if (piece.error.ok() || !piece.was_opened) place = {}, --open_;
    if (!piece.error.ok()) return context_.Fail(piece.error);
    NextPlace();
  }
}

Key InterleavingStage::KeyOf(const Ref& ref) const {
  const InnerBlock& block = ref.As<InnerBlock>();
  const Key outer = input().KeyOf(*block.outer);
  Key key = outer.Within(block.positions[ref.index]);
  if ((key.file = block.file.get())) {
    key.copy = outer.InPass();
    key.index = block.positions[ref.index];
  }
  return key;
}

void InterleavingStage::SaveOuter(const std::shared_ptr<const Ref>& outer,
                                  BookmarkWriter* out) const {
  int64_t number;
  const bool is_new = out->Number(outer.get(), &number);
  out->PutNear(this, number);
  if (is_new) input().SaveRef(*outer, out);
}

std::shared_ptr<const Ref> InterleavingStage::RestoreOuter(BookmarkReader* in) {
  std::shared_ptr<void>& outer = in->Numbered(in->GetNear(this));
  if (!outer) {
    outer = std::make_shared<Ref>(input().RestoreRef(in));
    restored_[static_cast<const Ref*>(outer.get())];
  }
  if (restored_.count(static_cast<const Ref*>(outer.get())))
    return std::static_pointer_cast<const Ref>(outer);
  in->Fail();  // That number is another stage's.
  return std::make_shared<Ref>();
}

void InterleavingStage::Save(BookmarkWriter* out) const {
  out->Put(places_.size());
  for (const Place& place : places_) {
    out->Put(place.inner ? place.position + 1 : 0);
    if (place.inner) SaveOuter(place.inner->outer(), out);
  }
  out->Put(turn_);
  out->Put(in_turn_);
}

void InterleavingStage::Restore(BookmarkReader* in) {
  places_.resize(in->GetCount());
  for (Place& place : places_) {
    const int64_t position = in->GetBelow(InnerReader::kEnded + 2) - 1;
    if (position < 0) continue;
    const std::shared_ptr<const Ref> outer = RestoreOuter(in);
    place = {
        std::make_shared<InnerDataset>(kind_.get(), &input(), outer, position),
        position};
    restored_[outer.get()].inner = place.inner;
    ++open_;
  }
  turn_ = in->GetBelow(places_.size());
  in_turn_ = in->GetBelow(block_);
}

void InterleavingStage::SaveRef(const Ref& ref, BookmarkWriter* out) const {
  const InnerBlock& block = ref.As<InnerBlock>();
  SaveOuter(block.outer, out);
  out->PutNear(block.outer.get(), block.positions[ref.index]);
}

Ref InterleavingStage::RestoreRef(BookmarkReader* in) {
  const std::shared_ptr<const Ref> outer = RestoreOuter(in);
  const int64_t position = in->GetNear(outer.get());
  if (position < 0 || position >= InnerReader::kEnded) in->Fail();
  std::shared_ptr<InnerBlock>& block =
      restored_[outer.get()].by_position[position];
  if (!block) {
    block = std::make_shared<InnerBlock>();
    block->outer = outer;
  }
  return {block};
}

// An open dataset's reader then goes on from the last of its buffered elements.
absl::Status InterleavingStage::FinishRestore() {
  std::vector<Restored> all;
  for (auto& each : std::exchange(restored_, {}))
    all.push_back(std::move(each.second));
  return ParallelFor(all.size(), [&](size_t i) {
    std::shared_ptr<InnerDataset> inner = all[i].inner;
    for (const auto& [position, block] : all[i].by_position) {
      if (!inner)
        inner = std::make_shared<InnerDataset>(kind_.get(), &input(),
                                               block->outer, 0);
      TFSNAP_TRY(inner->ReadAt(position, block.get()));
    }
    return absl::OkStatus();
  });
}

}  // namespace tfsnap
