#include "kernels/stream/stream.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "kernels/format/crc32c.h"
#include "kernels/read/view/changes.h"
#include "kernels/stream/functions.h"
#include "snappy.h"
#include "tensorflow/core/platform/base64.h"

namespace tfsnap {
namespace {

constexpr int64_t kLeastBetweenBookmarks = 1024;  // Examples.
constexpr size_t kMostInHistory = 16;
constexpr size_t kLeastToCompress = 1024;
constexpr char kCompressed[] = "~";  // In front of such a bookmark.

std::optional<std::string> BookmarkBytes(std::string_view text) {
  constexpr size_t kMostRatio = 32;  // More than snappy reaches.
  const bool is_packed = absl::ConsumePrefix(&text, kCompressed);
  std::string bytes;
  if (!tensorflow::Base64Decode(text, &bytes).ok() || bytes.size() <= 4)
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

absl::StatusOr<std::unique_ptr<Stream>> Stream::Create(
    const std::vector<std::string>& stages, const std::vector<Tensor>& tensors,
    StreamContext* context, Options options) {
  std::unique_ptr<Stream> self(new Stream(context, std::move(options)));
  auto top = Arguments::Parse(stages, tensors, context);
  TFSNAP_TRY(context->functions->status());
  TFSNAP_ASSIGN(self->top_, std::move(top));
  View& all = self->all_views_;
  self->top_->ForEach([&](Stage& stage) {
    if (auto* reading = dynamic_cast<ViewStage*>(&stage)) {
      self->view_stages_.push_back(reading);
      self->batches_ = dynamic_cast<ViewBatches*>(reading);
    }
    if (const std::string step = stage.Describe(); !step.empty()) {
      absl::StrAppend(&all.order_steps, all.order_steps.empty() ? "" : ",",
                      step);
    }
  });
  all.root = std::make_unique<AllViews>(self->view_stages_);
  all.hosts_step = self->options_.hosts;
  self->ListViews();
  return self;
}

void Stream::ListViews() {
  all_views_.lists.clear();
  for (ViewStage* reading : view_stages_)
    absl::c_copy(reading->view().lists, std::back_inserter(all_views_.lists));
}

void Stream::Start() {
  if (std::exchange(unsettled_, false)) view_stages_[0]->Settle();
  if (Mix* mix = view_stages_[0]->view().top_mix;
      mix && mix->history().until > 0)
    mix->SetHistory({});
  top_->Start();
  place_ = {};
  steps_ = context_.to_replay = 0;
  if (!batches_) TakeBookmark();
}

void Stream::TakeBookmark() {
  BookmarkWriter out;
  out.Put(place_.position.examples);
  out.Put(steps_);
  int64_t buffered = 0;
  top_->ForEach([&](Stage& stage) {
    stage.Save(&out);
    buffered += stage.buffered();
  });
  std::string bytes = out.bytes(), text;
  // A pool of consecutive rows is nearly all the same byte.
  std::string packed;
  const bool packs =
      bytes.size() > kLeastToCompress &&
      snappy::Compress(bytes.data(), bytes.size(), &packed) < bytes.size() / 2;
  if (packs) bytes = std::move(packed);
  PutFixed(&bytes, Crc32c(bytes));
  tensorflow::Base64Encode(bytes, &text).IgnoreError();
  if (packs) text.insert(0, kCompressed);
  place_.bookmark = std::make_shared<std::string>(std::move(text));
  next_bookmark_ =
      place_.position.examples + std::max(buffered, kLeastBetweenBookmarks);
  context_.wants_bookmark = false;
  Record();
}

// The further back, the fewer bookmarks are kept.
void Stream::Record() {
  if (!options_.history) return;
  std::lock_guard lock(options_.history->mu);
  auto& bookmarks = options_.history->bookmarks;
  bookmarks[steps_] = place_.bookmark;
  if (bookmarks.size() <= kMostInHistory) return;
  auto kept = bookmarks.begin();
  for (size_t i = 0; i < kMostInHistory / 4; ++i)
    kept = bookmarks.erase(++kept);
}

absl::Status Stream::RestoreBookmark(const std::string& text) {
  const std::optional<std::string> bytes = BookmarkBytes(text);
  if (!bytes) {
    return InvalidArgument(
        "In the iterator's state, \"bookmark\" is missing or damaged. Restore "
        "a state that tfsnap has "
        "saved, and change only its \"examples\".");
  }
  BookmarkReader in(*bytes);
  place_ = {{static_cast<int64_t>(in.GetBelow(kEndless))},
            std::make_shared<std::string>(text)};
  steps_ = in.GetBelow(kEndless);
  top_->ForEach([&](Stage& stage) { stage.Restore(&in); });
  if (!in.ok() || !in.at_end()) {
    return FailedPrecondition(
        "The iterator's state does not fit this dataset. It is from one with "
        "other maps between its "
        "steps, or it names rows that the snapshot does not have. Build the "
        "dataset as it was, or "
        "start afresh.");
  }
  for (ViewStage* reading : view_stages_) TFSNAP_TRY(reading->FinishRestore());
  next_bookmark_ = 0;
  Record();
  return absl::OkStatus();
}

absl::StatusOr<bool> Stream::Describe(ViewState* state) {
  TFSNAP_TRY(SaveState(described(), state));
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

absl::Status Stream::RestoreChanges(RestorePolicy policy, ViewState* state) {
  // A cache has the rows of its first pass, and a mix of streams has several
  // views.
  const bool may_change = view_stages_.size() == 1 &&
                          !absl::StrContains(all_views_.order_steps, ",cache");
  View& view = view_stages_[0]->view();
  if (may_change && policy == RestorePolicy::kChanges)
    TFSNAP_TRY(AcceptChanges(view, /*in_stream=*/true, state));
  TFSNAP_TRY(CheckState(*state, policy, &all_views_));
  TFSNAP_TRY(ApplyChanges(state->changes, &view));
  ListViews();
  unsettled_ = state->changes.unsettled();
  return absl::OkStatus();
}

// Gives kElement when it has. All hosts must settle at the same row, though
// their bookmarks may be of different ages.
Got Stream::Settle() {
  std::vector<Stage*> stages;
  top_->ForEach([&](Stage& stage) { stages.push_back(&stage); });
  for (; !stages.empty(); stages.pop_back()) {
    if (const Got got = stages.back()->TakeAhead(); got != Got::kElement)
      return got;
  }
  view_stages_[0]->Settle();
  unsettled_ = false;
  return Got::kElement;
}

absl::Status Stream::Restore(ViewState state, RestorePolicy policy) {
  if (!batches_) TFSNAP_TRY(RestoreChanges(policy, &state));
  if (batches_) {
    TFSNAP_TRY(RestoreView(state, policy, &batches_->view()));
    batches_->Seek(state.epoch, state.position);
    place_ = {batches_->after()};
    return absl::OkStatus();
  }
  if (state.steps && state.bookmark.empty()) {
    Start();
  } else {
    TFSNAP_TRY(RestoreBookmark(state.bookmark));
  }
  if (state.steps) {
    replay_to_step_ = state.steps;
    context_.to_replay = steps_ < *state.steps ? kEndless : 0;
    return absl::OkStatus();
  }
  context_.to_replay = state.position.examples - place_.position.examples;
  if (context_.to_replay < 0) {
    return InvalidArgument("This state cannot go back before example ",
                           place_.position.examples,
                           ". Restore an earlier one.");
  }
  place_.position.examples = state.position.examples;
  return absl::OkStatus();
}

// Gives kElement when it has arrived.
Got Stream::Replay() {
  while (context_.to_replay > 0) {
    Ref ref;
    const Got got = top_->Next(&ref);
    if (got == Got::kEnd) break;
    // The run that is replayed had these rows, or it would have a bookmark
    // after them. To pass over them would shift the position without a word.
    if (got == Got::kLost && absl::IsDataLoss(context_.error))
      return Got::kFailed;
    if (got == Got::kLost) continue;
    if (got != Got::kElement) return got;
    ++steps_;
    if (!replay_to_step_) {
      context_.to_replay -= ref.examples;
      continue;
    }
    place_.position.examples += ref.examples;
    if (steps_ == *replay_to_step_) break;
  }
  const int64_t beyond = -std::exchange(context_.to_replay, 0);
  if (beyond <= 0) return Got::kElement;
  place_.position.examples += beyond;
  return context_.Fail(
      InvalidArgument("The state's \"examples\" lies within a batch, and this "
                      "dataset can go on only from the end of "
                      "one, such as at ",
                      place_.position.examples, "."));
}

Got Stream::Next(Ref* ref) {
  context_.starved = nullptr;
  Got got = context_.to_replay > 0 ? Replay() : Got::kElement;
  if (got == Got::kElement && unsettled_) got = Settle();
  if (got == Got::kElement) got = top_->Next(ref);
  if (got == Got::kNotYet || got == Got::kFailed) return got;
  if (batches_) {
    place_.position = batches_->after();
    return got;
  }
  if (got == Got::kElement) {
    place_.position.examples += ref->examples;
    ++steps_;
  }
  // An error may not recur, and other iterators may take the next pass's
  // number.
  if (got != Got::kElement || context_.wants_bookmark ||
      options_.bookmarks_always || place_.position.examples >= next_bookmark_) {
    TakeBookmark();
  }
  return got;
}

}  // namespace tfsnap
