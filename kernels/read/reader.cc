#include "kernels/read/reader.h"

#include <algorithm>

#include "kernels/common/io_threads.h"
#include "tensorflow/core/profiler/lib/traceme.h"

namespace tfsnap {
namespace {

constexpr int64_t kTaskBytes = 512 << 10;
constexpr size_t kTaskElements = 256;
constexpr int64_t kBytesAhead = 64 << 20;

size_t IndexBlocks(const View& view) {
  return view.shuffles ? kShuffleIndexBlocks : view.sources.size() << 14;
}

}  // namespace

Reader::Reader(View view, ReadOptions options)
    : options_(std::move(options)),
      by_rows_(view.by_rows),
      view_(std::move(view)),
      cursor_(&view_),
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
  tasks_.clear();
  current_.reset();
  task_bytes_ = tasks_taken_ = 0;
  move(&view_, &cursor_);
  position_ = cursor_.position();
}

// The depth grows with use, so that taking one batch costs one batch.
bool Reader::WantsTask() {
  if (planning_ || starved_ || tasks_taken_ < 2) return false;
  if (tasks_.size() >= 2 && task_bytes_ >= kBytesAhead) return false;
  if (decoder_.loader().remote()) return true;
  const size_t depth = ReadsWait() ? kIoThreads : 2 * options_.threads + 2;
  return tasks_.size() < std::min(tasks_taken_, depth);
}

bool Reader::PlanTask() {
  std::lock_guard cursor_lock(cursor_mu_);
  auto task = std::make_shared<Task>();
  size_t elements;
  {
    std::lock_guard lock(mu_);
    elements =
        std::min(kTaskElements, size_t{1} << std::min<size_t>(tasks_taken_, 8));
  }
  while (task->planned.size() < elements && task->bytes < kTaskBytes &&
         !task->failure && cursor_.Ready() && !cursor_.AtEnd()) {
    const absl::Status status = cursor_.Next(&task->planned, &task->bytes);
    if (!status.ok()) task->failure = Result{status, {}, cursor_.position()};
  }
  if (ReadsWait()) {
    for (const Planned& planned : task->planned)
      decoder_.loader().LoadAhead(planned.cuts);
  }
  std::lock_guard lock(mu_);
  starved_ = task->planned.empty() && !task->failure;
  if (starved_) return false;
  task_bytes_ += task->bytes;
  tasks_.push_back(std::move(task));
  return true;
}

bool Reader::RunTask(std::unique_lock<std::mutex>& lock) {
  const auto free =
      std::find_if(tasks_.begin(), tasks_.end(),
                   [](const auto& task) { return !task->claimed; });
  if (free == tasks_.end()) return false;
  const std::shared_ptr<Task> task = *free;
  task->claimed = true;
  lock.unlock();
  tsl::profiler::TraceMe trace("TfsnapRead::Decode");
  task->results.reserve(task->planned.size() + 1);
  for (Planned& planned : task->planned) {
    Result& result = task->results.emplace_back();
    result.after = planned.after;
    if (by_rows_) result.tensors.emplace_back(planned.place);
    if (planned.cuts.empty()) {
      result.tensors = options_.empty_batch;
    } else {
      result.status = decoder_.Decode(planned.batch, std::move(planned.cuts),
                                      &result.tensors);
    }
  }
  if (task->failure) task->results.push_back(*task->failure);
  lock.lock();
  task->done = true;
  task_done_.notify_all();
  return true;
}

bool Reader::Work(std::unique_lock<std::mutex>& lock) {
  // Planning comes first where it starts the reads.
  if (!(ReadsWait() && WantsTask()) && RunTask(lock)) return true;
  if (!WantsTask()) return false;
  planning_ = true;
  lock.unlock();
  PlanTask();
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
  while (tasks_.empty()) {
    lock.unlock();
    bool at_end = false;
    if (!PlanTask()) {
      TFSNAP_TRY(Wait(options_.timeout, cancellation, [&] {
        std::lock_guard cursor_lock(cursor_mu_);
        return view_.Poll([&] {
          std::lock_guard lock(mu_);
          at_end = cursor_.AtEnd();
          return !tasks_.empty() || cursor_.Ready();
        });
      }));
    }
    lock.lock();
    *end = at_end && tasks_.empty();
    if (*end) return absl::OkStatus();
  }
  // The consumer's core would be idle, so it takes on later tasks, unless one
  // of those could keep it waiting for a read.
  while (!tasks_.front()->done) {
    const bool worked =
        !tasks_.front()->claimed ? RunTask(lock) : !ReadsWait() && Work(lock);
    if (!worked) task_done_.wait(lock);
  }
  current_ = std::move(tasks_.front());
  tasks_.pop_front();
  task_bytes_ -= current_->bytes;
  next_result_ = 0;
  if (++tasks_taken_ >= 2 && !starved_) {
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
      cursor->pieces().Clear();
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
