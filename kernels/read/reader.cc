#include "kernels/read/reader.h"

#include <algorithm>

#include "kernels/common/io_threads.h"
#include "tensorflow/core/profiler/lib/traceme.h"

namespace tfsnap {
namespace {

constexpr int64_t kGroupBytes = 512 << 10;
constexpr size_t kGroupElements = 256;
constexpr int64_t kBytesAhead = 64 << 20;

size_t IndexBlocks(const View& view) {
  return view.shuffles ? kShuffleIndexBlocks : view.lists.size() << 14;
}

}  // namespace

Reader::Reader(View view, ReadOptions options)
    : options_(std::move(options)),
      by_rows_(view.by_rows),
      view_(std::move(view)),
      cursor_(&view_, options_.row_size),
      decoder_(options_.columns, by_rows_ ? 0 : view_.batch_levels,
               view_.with_index, view_.remote(), IndexBlocks(view_)) {}

Reader::~Reader() {
  {
    std::lock_guard lock(mu_);
    stopped_ = true;
  }
  work_available_.notify_all();
  threads_.clear();
}

void Reader::Reposition(const std::function<void(View*, Cursor*)>& move) {
  std::lock_guard cursor_lock(cursor_mu_);
  std::lock_guard lock(mu_);
  groups_.clear();
  current_.reset();
  group_bytes_ = groups_taken_ = 0;
  move(&view_, &cursor_);
  position_ = cursor_.position();
}

// Many iterators are made to take a single batch. So the reader works ahead by
// no more groups than the consumer has taken so far.
bool Reader::WantsGroup() {
  if (planning_ || starved_ || groups_taken_ < 2) return false;
  if (groups_.size() >= 2 && group_bytes_ >= kBytesAhead) return false;
  if (decoder_.loader().remote()) return true;
  const size_t depth = ReadsWait() ? kIoThreads : 2 * options_.threads + 2;
  return groups_.size() < std::min(groups_taken_, depth);
}

bool Reader::PlanGroup() {
  std::lock_guard cursor_lock(cursor_mu_);
  auto group = std::make_shared<Group>();
  size_t elements;
  {
    std::lock_guard lock(mu_);
    elements = std::min(kGroupElements,
                        size_t{1} << std::min<size_t>(groups_taken_, 8));
  }
  while (group->planned.size() < elements && group->bytes < kGroupBytes &&
         !group->failure && cursor_.Ready() && !cursor_.AtEnd()) {
    const absl::Status status = cursor_.Next(&group->planned, &group->bytes);
    if (!status.ok()) group->failure = Result{status, {}, cursor_.position()};
  }
  if (ReadsWait()) {
    for (const PlannedElement& planned : group->planned)
      decoder_.loader().LoadAhead(planned.by_read);
  }
  std::lock_guard lock(mu_);
  starved_ = group->planned.empty() && !group->failure;
  if (starved_) return false;
  group_bytes_ += group->bytes;
  groups_.push_back(std::move(group));
  return true;
}

bool Reader::DecodeGroup(std::unique_lock<std::mutex>& lock) {
  const auto free =
      std::find_if(groups_.begin(), groups_.end(),
                   [](const auto& group) { return !group->claimed; });
  if (free == groups_.end()) return false;
  const std::shared_ptr<Group> group = *free;
  group->claimed = true;
  lock.unlock();
  tsl::profiler::TraceMe trace("TfsnapRead::Decode");
  group->results.reserve(group->planned.size() + 1);
  for (PlannedElement& planned : group->planned) {
    Result& result = group->results.emplace_back();
    result.after = planned.after;
    if (by_rows_) result.tensors.emplace_back(planned.place);
    if (planned.by_read.empty()) {
      result.tensors = options_.empty_batch;
    } else {
      result.status = decoder_.Decode(planned.batch, std::move(planned.by_read),
                                      &result.tensors);
    }
  }
  if (group->failure) group->results.push_back(*group->failure);
  lock.lock();
  group->done = true;
  group_done_.notify_all();
  return true;
}

bool Reader::Work(std::unique_lock<std::mutex>& lock) {
  // Where reads must wait, planning a group starts its reads in the background,
  // so it comes before decoding.
  if (!(ReadsWait() && WantsGroup()) && DecodeGroup(lock)) return true;
  if (!WantsGroup()) return false;
  planning_ = true;
  lock.unlock();
  PlanGroup();
  lock.lock();
  planning_ = false;
  work_available_.notify_all();
  return true;
}

void Reader::Help() {
  std::unique_lock lock(mu_);
  while (!stopped_) {
    if (!Work(lock)) work_available_.wait(lock);
  }
}

absl::Status Reader::Fill(tensorflow::CancellationManager* cancellation,
                          bool* end) {
  std::unique_lock lock(mu_);
  while (groups_.empty()) {
    lock.unlock();
    bool at_end = false;
    if (!PlanGroup()) {
      TFSNAP_TRY(Wait(options_.timeout, cancellation, [&] {
        std::lock_guard cursor_lock(cursor_mu_);
        return view_.Poll([&] {
          std::lock_guard lock(mu_);
          at_end = cursor_.AtEnd();
          return !groups_.empty() || cursor_.Ready();
        });
      }));
    }
    lock.lock();
    *end = at_end && groups_.empty();
    if (*end) return absl::OkStatus();
  }
  // The consumer's core would be idle, so it takes on later groups, unless one
  // of those could keep it waiting for a read.
  while (!groups_.front()->done) {
    const bool worked = !groups_.front()->claimed ? DecodeGroup(lock)
                                                  : !ReadsWait() && Work(lock);
    if (!worked) group_done_.wait(lock);
  }
  current_ = std::move(groups_.front());
  groups_.pop_front();
  group_bytes_ -= current_->bytes;
  next_result_ = 0;
  if (++groups_taken_ >= 2 && !starved_) {
    while (threads_.size() < static_cast<size_t>(options_.threads)) {
      threads_.emplace_back(tensorflow::Env::Default()->StartThread(
          {}, "tfsnap_read", [this] { Help(); }));
    }
    work_available_.notify_all();
  }
  return absl::OkStatus();
}

absl::Status Reader::Next(tensorflow::CancellationManager* cancellation,
                          std::vector<tensorflow::Tensor>* out, bool* end) {
  *end = false;
  if (!current_ || next_result_ == current_->results.size()) {
    TFSNAP_TRY(Fill(cancellation, end));
    if (*end) return absl::OkStatus();
  }
  Result& result = current_->results[next_result_++];
  const absl::Status status = result.status;
  // As in stock, bad data is passed over, so that `ignore_errors` gets on. Any
  // other error may not recur, so the next call reads the element again.
  if (status.ok() || absl::IsDataLoss(status) ||
      absl::IsInvalidArgument(status)) {
    position_ = result.after;
    if (status.ok()) *out = std::move(result.tensors);
  } else {
    Reposition([&](View*, Cursor* cursor) {
      cursor->reads().Clear();
      cursor->Rewind(position_);
    });
  }
  return status;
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
