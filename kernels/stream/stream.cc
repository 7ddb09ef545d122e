#include "kernels/stream/stream.h"

#include "kernels/format/crc32c.h"
#include "kernels/stream/functions.h"
#include "tensorflow/core/platform/base64.h"

namespace tfsnap {
namespace {

constexpr int64_t kLeastBetweenBookmarks = 1024;  // Examples.
constexpr size_t kMostInHistory = 16;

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
      all.lists.insert(all.lists.end(), reading->view().lists.begin(),
                       reading->view().lists.end());
    }
    if (const std::string step = stage.Describe(); !step.empty()) {
      absl::StrAppend(&all.order_steps, all.order_steps.empty() ? "" : ",",
                      step);
    }
  });
  all.root = std::make_unique<AllViews>(self->view_stages_);
  all.hosts_step = self->options_.hosts;
  return self;
}

void Stream::Start() {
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
  PutFixed(&bytes, Crc32c(bytes));
  tensorflow::Base64Encode(bytes, &text).IgnoreError();
  place_.bookmark = std::make_shared<std::string>(std::move(text));
  next_bookmark_ =
      place_.position.examples + std::max(buffered, kLeastBetweenBookmarks);
  context_.began_pass = false;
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
  std::string bytes;
  const bool decoded =
      tensorflow::Base64Decode(text, &bytes).ok() && bytes.size() > 4;
  const std::string_view body(bytes.data(), decoded ? bytes.size() - 4 : 0);
  BookmarkReader in(body);
  if (!decoded || Load<uint32_t>(body.data() + body.size()) != Crc32c(body)) {
    return InvalidArgument(
        "In the iterator's state, \"bookmark\" is missing or damaged. Restore "
        "a state that tfsnap has "
        "saved, and change only its \"examples\".");
  }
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
  return !described().top_mix &&
         absl::c_none_of(described().lists,
                         std::mem_fn(&SnapshotList::awaited));
}

absl::Status Stream::Restore(const ViewState& state, RestorePolicy policy) {
  TFSNAP_TRY(RestoreState(state, policy, &described()));
  if (batches_) {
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
  if (got != Got::kElement || context_.began_pass ||
      options_.bookmarks_always || place_.position.examples >= next_bookmark_) {
    TakeBookmark();
  }
  return got;
}

}  // namespace tfsnap
