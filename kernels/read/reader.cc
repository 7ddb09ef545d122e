#include "kernels/read/reader.h"

#include "tensorflow/core/profiler/lib/traceme.h"

namespace tfsnap {
namespace {

constexpr int64_t kGroupBytes = 512 << 10;

}  // namespace

Reader::Reader(View view, ReadOptions options)
    : ReadAhead({options.threads}),
      options_(std::move(options)),
      by_rows_(view.by_rows),
      view_(std::move(view)),
      cursor_(&view_, options_.row_size),
      decoder_(options_.columns, by_rows_ ? 0 : view_.batch_levels,
               view_.with_index, view_.needs_network(), IndexBlocks(view_)) {}

void Reader::Reposition(const std::function<void(View*, Cursor*)>& move) {
  std::lock_guard lock(plan_mu_);
  DropGroups();
  current_.reset();
  was_interrupted_ = false;
  move(&view_, &cursor_);
  position_ = cursor_.position();
}

absl::Status Reader::Save(ViewState* state) {
  state->position = position_;
  TFSNAP_ASSIGN(const auto lock, LockToSave());
  return SaveState(view_, state);
}

std::shared_ptr<ReadAhead::Group> Reader::Plan(size_t most, bool) {
  auto group = std::make_shared<ElementGroup>();
  // Many iterators give one batch, and after a restore the trainer is waiting.
  cursor_.Hurry(most == 1 && !Remote());
  while (group->planned.size() < most && group->bytes < kGroupBytes &&
         !group->failure && cursor_.Ready() && !cursor_.AtEnd()) {
    const absl::Status status = cursor_.Next(&group->planned, &group->bytes);
    if (!status.ok()) group->failure = Result{status, {}, cursor_.position()};
  }
  if (ReadsWait()) {
    for (const PlannedElement& planned : group->planned)
      decoder_.loader().LoadAhead(planned.by_read);
  }
  return group->planned.empty() && !group->failure ? nullptr : group;
}

void Reader::Compute(Group* group) {
  tsl::profiler::TraceMe trace("TfsnapRead::Decode");
  ElementGroup& elements = *static_cast<ElementGroup*>(group);
  elements.results.reserve(elements.planned.size() + 1);
  for (PlannedElement& planned : elements.planned) {
    Result& result = elements.results.emplace_back();
    result.after = planned.after;
    if (by_rows_) result.tensors.emplace_back(planned.place);
    if (planned.by_read.empty()) {
      result.tensors = options_.empty_batch;
    } else {
      result.status = decoder_.Decode(planned.batch, std::move(planned.by_read),
                                      &result.tensors);
    }
  }
  if (elements.failure) elements.results.push_back(*elements.failure);
}

absl::Status Reader::Await(tensorflow::CancellationManager* cancellation,
                           bool* at_end) {
  return Wait(options_.timeout, cancellation, [&] {
    std::lock_guard lock(plan_mu_);
    return view_.Poll([&] {
      *at_end = cursor_.AtEnd();
      return HasGroup() || cursor_.Ready();
    });
  });
}

absl::Status Reader::Next(tensorflow::CancellationManager* cancellation,
                          std::vector<tensorflow::Tensor>* out, bool* end) {
  *end = false;
  if (!current_ || next_result_ == current_->results.size()) {
    auto taken = Take(cancellation);
    was_interrupted_ |= absl::IsCancelled(taken.status());
    TFSNAP_ASSIGN(auto group, std::move(taken));
    if ((*end = !group)) return absl::OkStatus();
    current_ = std::static_pointer_cast<ElementGroup>(std::move(group));
    next_result_ = 0;
  }
  Result& result = current_->results[next_result_++];
  const absl::Status status = result.status;
  // As in stock, bad data is passed over, so that `ignore_errors` gets on. Any
  // other error may not recur, so the next call reads the element again.
  if (status.ok() || IsBadData(status)) {
    position_ = result.after;
    if (status.ok()) *out = std::move(result.tensors);
    return status;
  }
  const bool is_stale = was_interrupted_ && absl::IsCancelled(status);
  Reposition([&](View*, Cursor* cursor) {
    cursor->reads().Clear();
    cursor->Rewind(position_);
  });
  return is_stale ? Next(cancellation, out, end) : status;
}

absl::StatusOr<int64_t> Reader::Skip(
    tensorflow::CancellationManager* cancellation, int64_t count) {
  int64_t skipped = 0;
  bool end = false, seeks = count > 1;
  while (skipped < count && !end) {
    if (seeks) {
      Reposition([&](View*, Cursor* cursor) {
        cursor->Rewind(position_);
        if (cursor->Ready() && !cursor->AtEnd() &&
            (seeks = cursor->CanSkip())) {
          skipped += cursor->Skip(count - skipped);
        }
      });
      if (skipped == count) break;
    }
    // This waits for more, or finds the end.
    std::vector<tensorflow::Tensor> unused;
    TFSNAP_TRY(Next(cancellation, &unused, &end));
    skipped += !end;
  }
  return skipped;
}

}  // namespace tfsnap
