#include "core/stream/stream.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/format/crc32c.h"
#include "core/sources/record_files.h"
#include "core/stream/functions.h"
#include "core/view/changes.h"
#include "snappy.h"

namespace tfsnap {
namespace {

constexpr int64_t kLeastBetweenBookmarks = 1024;  // Examples.
constexpr size_t kLeastToCompress = 1024;
constexpr char kCompressed[] = "~";  // In front of such a bookmark.

std::optional<std::string> BookmarkBytes(absl::string_view text) {
  constexpr size_t kMostRatio = 32;  // More than snappy reaches.
  const bool is_packed = absl::ConsumePrefix(&text, kCompressed);
  std::string bytes;
  if (!absl::WebSafeBase64Unescape(text, &bytes) || bytes.size() <= 4)
    return std::nullopt;
  const uint32_t crc = Load<uint32_t>(&bytes[bytes.size() - 4]);
  bytes.resize(bytes.size() - 4);
  if (crc != Crc32c(bytes)) return std::nullopt;
  if (!is_packed) return bytes;
  size_t size;
  if (!snappy::GetUncompressedLength(bytes.data(), bytes.size(), &size) ||
      size > kMostRatio * bytes.size())
    return std::nullopt;
  std::string plain(size, 0);
  return snappy::RawUncompress(bytes.data(), bytes.size(), plain.data())
             ? std::optional(plain)
             : std::nullopt;
}

class AllViews : public Node {
 public:
  explicit AllViews(std::vector<ViewStage*> stages)
      : view_stages_(std::move(stages)) {}

  absl::Status Refresh() override {
    absl::Status status;
    for (ViewStage* reading : view_stages_)
      status.Update(reading->view().root->Refresh());
    return status;
  }
  Extent extent() const override { return {}; }
  absl::Status Map(int64_t, int64_t, int64_t, ItemRanges*) override {
    return absl::OkStatus();
  }

 private:
  const std::vector<ViewStage*> view_stages_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> Stream::Create(StreamContext* context) {
  std::unique_ptr<Stream> self(new Stream(context));
  auto top = Arguments::Parse(context);
  TFSNAP_TRY(context->functions->status());
  TFSNAP_ASSIGN(self->top_, std::move(top));
  int choosing = 0;
  bool fits =
      static_cast<size_t>(self->top_->columns()) == context->program.columns;
  self->top_->ForEach([&](Stage& stage) {
    if (auto* reading = dynamic_cast<ViewStage*>(&stage))
      self->view_stages_.push_back(reading);
    if (auto* sole = dynamic_cast<ViewElements*>(&stage))
      self->sole_view_ = sole;
    fits &= !(self->share_ && stage.chooses());
    if (auto* share = dynamic_cast<ShareStage*>(&stage))
      fits &= !std::exchange(self->share_, share);
    choosing += stage.chooses();
    stage.Describe(&self->steps_);
    absl::c_move(stage.Files(), std::back_inserter(self->files_));
  });
  if (!fits || (self->sole_view_ && choosing > 1))
    return InvalidArgument("The stream's stages do not fit together.");
  self->all_views_.order_steps = absl::StrJoin(self->steps_.steps, ",");
  self->all_views_.root = std::make_unique<AllViews>(self->view_stages_);
  self->ListViews();
  return self;
}

void Stream::ListViews() {
  all_views_.lists.clear();
  for (ViewStage* reading : view_stages_) {
    absl::c_copy(reading->view().lists, std::back_inserter(all_views_.lists));
    all_views_.shuffles |= reading->view().shuffles;
  }
}

void Stream::Start() {
  context_.passes.Begin(context_.program.least_epoch);
  top_->Start();
  place_.nexts = context_.passes.nexts();
  if (!sole_view_) TakeBookmark();
}

// It is a sum, so another batch size leaves it the same.
int64_t Stream::LastAfter(int64_t last, const Ref& element) const {
  constexpr uint64_t kExactInJson = (uint64_t{1} << 52) - 1;
  return ((context_.checks_all_rows ? last : 0) +
          chooser().KeyOf(element).Digest()) &
         kExactInJson;
}

void Stream::TakeBookmark() {
  place_.last = 0;
  BookmarkWriter out;
  out.Put(place_.examples);
  out.Put(place_.elements);
  chooser().SaveAll(&out);
  int64_t buffered = 0;
  top_->ForEach([&](Stage& stage) { buffered += stage.buffered(); });
  std::string bytes = out.bytes(), text;
  // A pool of consecutive rows is nearly all the same byte.
  std::string packed;
  const bool packs =
      bytes.size() > kLeastToCompress &&
      snappy::Compress(bytes.data(), bytes.size(), &packed) < bytes.size() / 2;
  if (packs) bytes = std::move(packed);
  PutFixed(&bytes, Crc32c(bytes));
  text = absl::WebSafeBase64Escape(bytes);
  if (packs) text.insert(0, kCompressed);
  place_.bookmark = std::make_shared<std::string>(std::move(text));
  next_bookmark_ = place_.examples + std::max(buffered, kLeastBetweenBookmarks);
  context_.wants_bookmark = false;
}

absl::Status Stream::RestoreBookmark(const std::string& text,
                                     const ReadStages& read) {
  const std::optional<std::string> bytes = BookmarkBytes(text);
  if (!bytes) {
    return InvalidArgument(
        "In the iterator's state, \"bookmark\" is missing or damaged. Restore "
        "a state that tfsnap has "
        "saved, and change only its \"examples\".");
  }
  BookmarkReader in(*bytes);
  place_.examples = in.GetBelow(kEndless);
  place_.elements = in.GetBelow(kEndless);
  read(chooser(), &in);
  if (!in.ok() || !in.at_end()) {
    return FailedPrecondition(
        "The iterator's state does not fit this dataset. It names rows that "
        "the snapshot does not "
        "have, or its steps had other arguments. Build the dataset as it was, "
        "or start afresh.");
  }
  return absl::OkStatus();
}

void Stream::Save(const Place& place, IteratorState* state) const {
  const Passes& passes = context_.passes;
  const auto saved = [&](int slot) {
    return passes.Saved(slot, (*place.nexts)[slot]);
  };
  state->passes.clear();
  state->draws.clear();
  for (const int slot : steps_.slots)
    state->passes.push_back(slot < 0 ? std::nullopt
                                     : std::optional(saved(slot)));
  for (int slot = 0; slot < passes.size(); ++slot) {
    if (passes.is_function(slot)) state->draws.push_back(saved(slot));
  }
  state->epoch = passes.epoch();
  state->examples = state->at = place.examples;
  state->elements = place.elements;
  state->part = place.part;
  state->last = place.last;
  state->bookmark = place.bookmark ? *place.bookmark : "";
}

absl::StatusOr<std::string> Stream::IdentityOfFiles() {
  if (!files_.empty() && files_identity_.empty()) {
    TFSNAP_ASSIGN(files_identity_, SampleFiles(files_));
  }
  return files_identity_;
}

absl::StatusOr<bool> Stream::Describe(IteratorState* state) {
  TFSNAP_TRY(SaveState(described(), state));
  TFSNAP_ASSIGN(state->files, IdentityOfFiles());
  if (view_stages_.size() == 1)
    state->changes = ChangesOf(view_stages_[0]->view());
  int64_t snapshots = 0;
  for (const SnapshotList* list : described().lists) {
    if (list->awaited()) return false;
    snapshots += list->snapshots().size();
  }
  return state->snapshots == snapshots && !described().top_mix &&
         state->changes.Encode().empty();
}

absl::Status Stream::RestoreChanges(RestorePolicy policy,
                                    IteratorState* state) {
  // A cache has the rows of its first pass, and a mix of streams has several
  // views.
  const bool may_change =
      view_stages_.size() == 1 && !absl::c_linear_search(steps_.steps, "cache");
  if (may_change && policy == RestorePolicy::kChanges)
    TFSNAP_TRY(AcceptChanges(view_stages_[0]->view(), /*in_stream=*/!sole_view_,
                             state));
  TFSNAP_TRY(CheckState(*state, policy, &described()));
  TFSNAP_ASSIGN(const std::string files, IdentityOfFiles());
  if (files != state->files)
    return OtherFiles(files_.empty() ? "none" : files_[0]);
  if (view_stages_.empty()) return absl::OkStatus();
  TFSNAP_TRY(ApplyChanges(state->changes, &view_stages_[0]->view()));
  ListViews();
  // A bookmark from before the change was settled may have rows that are gone.
  has_gone_ = state->changes.has_other_members();
  unsettled_ = !sole_view_ && (state->changes.unsettled() || has_gone_);
  return absl::OkStatus();
}

// Gives kElement when it has. All hosts must settle at the same row, though
// their bookmarks may be of different ages.
Outcome Stream::Settle() {
  std::vector<Stage*> stages;
  chooser().ForEach([&](Stage& stage) { stages.push_back(&stage); });
  for (; !stages.empty(); stages.pop_back()) {
    if (const Outcome outcome = stages.back()->TakeAhead();
        outcome != Outcome::kElement)
      return outcome;
  }
  view_stages_[0]->Settle();
  if (has_gone_) {
    chooser().ForEach([](Stage& stage) { stage.DropGone(); });
    context_.wants_bookmark = true;
  }
  unsettled_ = false;
  return Outcome::kElement;
}

absl::Status Stream::Restore(IteratorState* saved, RestorePolicy policy,
                             const ReadStages& read) {
  TFSNAP_TRY(RestoreChanges(policy, saved));
  const IteratorState& state = *saved;
  Passes& passes = context_.passes;
  std::vector<int64_t> nexts(passes.size());
  const auto adopt = [&](int slot, const auto& list, size_t i) {
    if (slot < 0 || i >= list.size() || !list[i]) return;
    passes.Adopt(slot, {list[i]->first, list[i]->first, list[i]->seeds});
    nexts[slot] = list[i]->next;
  };
  for (size_t i = 0; i < steps_.slots.size(); ++i)
    adopt(steps_.slots[i], state.passes, i);
  for (int slot = 0, function = 0; slot < passes.size(); ++slot) {
    if (!passes.is_function(slot)) continue;
    adopt(slot, state.draws, function++);
    const int64_t pinned = context_.program.slots[slot].pinned;
    passes.AdoptIfMissing(slot, pinned < 0 ? state.epoch : pinned);
  }
  if (sole_view_) {
    const int64_t pass = passes.Take(sole_view_->slot());
    sole_view_->Seek({pass}, 0);  // A change may depend on this pass's order.
    TFSNAP_TRY(GoOnInView(state, pass, &sole_view_->view()));
    sole_view_->Seek({pass}, state.examples);
  } else {
    TFSNAP_TRY(RestoreBookmark(state.bookmark, read));
    absl::Status status;
    top_->ForEach([&](Stage& stage) {
      if (status.ok()) status = stage.FinishRestore();
    });
    TFSNAP_TRY(status);
    TakeBookmark();
    if (state.examples < place_.examples) {
      return InvalidArgument("This state cannot go back before example ",
                             place_.examples, ". Restore an earlier one.");
    }
    replaying_ = {place_.examples};
    if (state.last && state.at > place_.examples && state.at <= state.examples)
      replaying_->check = {state.at, state.last};
  }
  for (int slot = 0; slot < passes.size(); ++slot)
    nexts[slot] = std::max(nexts[slot], (*passes.nexts())[slot]);
  place_.nexts = std::make_shared<std::vector<int64_t>>(std::move(nexts));
  place_.examples = state.examples;
  place_.elements = std::max<int64_t>(state.elements, state.examples > 0);
  place_.last = state.at == state.examples ? state.last : 0;
  place_.part = parts_to_skip_ = state.part;
  return absl::OkStatus();
}

void Stream::Rewind(const Place& place) {
  top_->ForEach([](Stage& stage) { stage.DropParts(); });
  sole_view_->cursor().Rewind(place.examples);
  parts_to_skip_ = place.part;
  place_ = place;
}

// These two give kElement when they have arrived.
Outcome Stream::ReplayTo(int64_t examples) {
  while ((context_.to_replay = examples - replaying_->examples) > 0) {
    Ref ref;
    const Outcome outcome = chooser().Next(&ref);
    if (outcome == Outcome::kEnd) break;
    // The run that is replayed had these rows, or it would have a bookmark
    // after them. To pass over them would shift the position without a word.
    if (outcome == Outcome::kLost && absl::IsDataLoss(context_.error))
      return Outcome::kFailed;
    if (outcome == Outcome::kLost) continue;
    if (outcome != Outcome::kElement) return outcome;
    replaying_->examples += ref.examples;
    replaying_->last = LastAfter(replaying_->last, ref);
  }
  context_.to_replay = 0;
  return Outcome::kElement;
}

Outcome Stream::Replay() {
  if (const auto check = replaying_->check) {
    if (const Outcome outcome = ReplayTo(check->first);
        outcome != Outcome::kElement)
      return outcome;
    if (replaying_->last != check->second && !context_.met_damage) {
      context_.error = FailedPrecondition(
          "This dataset does not choose the rows that the iterator's state was "
          "taken after, so rows "
          "would be lost or repeated. A `filter` has changed, or a map that "
          "decides which rows "
          "come. Build the dataset as it was, or start afresh.");
      return Outcome::kFailed;
    }
    replaying_->check.reset();
  }
  if (const Outcome outcome = ReplayTo(place_.examples);
      outcome != Outcome::kElement)
    return outcome;
  place_.last = replaying_->last;
  const int64_t reached = std::exchange(replaying_, std::nullopt)->examples;
  if (reached <= place_.examples) return Outcome::kElement;
  place_.examples = reached;
  return context_.Fail(
      InvalidArgument("The state's \"examples\" lies within a batch, and this "
                      "dataset can go on only from the end of one, such as at ",
                      reached, "."));
}

void Stream::Count(const Ref& element) {
  ++place_.elements;
  place_.part = 0;
  if (sole_view_) return;
  place_.examples += element.examples;
  place_.last = LastAfter(place_.last, element);
}

Outcome Stream::Next(Ref* ref) {
  context_.starved = nullptr;
  Outcome outcome = replaying_ ? Replay() : Outcome::kElement;
  if (outcome == Outcome::kElement && unsettled_) outcome = Settle();
  if (outcome == Outcome::kElement) outcome = top_->Next(ref);
  for (; outcome == Outcome::kElement && parts_to_skip_ > 0; --parts_to_skip_)
    outcome = top_->Next(ref);
  if (outcome == Outcome::kNotYet || outcome == Outcome::kFailed)
    return outcome;
  if (outcome == Outcome::kElement && ref->examples == 0) {
    ++place_.part;
    return outcome;
  }
  if (outcome == Outcome::kElement) Count(share_ ? share_->batch() : *ref);
  if (place_.nexts != context_.passes.nexts())
    place_.nexts = context_.passes.nexts();
  if (sole_view_) {
    place_.examples = sole_view_->position();
  } else if (outcome != Outcome::kElement || context_.wants_bookmark ||
             !context_.program.repeatable ||
             place_.examples >= next_bookmark_) {
    // An error may not recur, and other iterators may take the next pass.
    TakeBookmark();
  }
  return outcome;
}

}  // namespace tfsnap
