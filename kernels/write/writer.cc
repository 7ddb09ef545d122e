#include "kernels/write/writer.h"

#include <chrono>

#include "absl/time/clock.h"
#include "kernels/common/files.h"
#include "kernels/common/timing.h"
#include "tensorflow/core/platform/host_info.h"

namespace tfsnap {
namespace {

using namespace std::chrono_literals;  // NOLINT

// Nobody has asked for receipts for this long: the coordinator is gone.
constexpr absl::Duration kAbandoned = absl::Minutes(2);
// A worker takes tasks this far apart at first, so that the first one to hear
// of a job with few parts does not take them all.
constexpr absl::Duration kStagger = absl::Milliseconds(20);

}  // namespace

Writer::Writer(Options options, IteratorContext* ctx)
    : options_(std::move(options)), params_(ctx) {
  params_.cancellation_manager = &cancellation_;
  params_.split_providers.clear();
  params_.model = nullptr;
  params_.symbolic_checkpoint = false;
  staging_.folder = options_.staging;
  staging_.compression = options_.compression;
  staging_.started = last_collected_ = last_alive_ = absl::Now();
  staging_.send = [this](const Receipt& receipt) {
    std::lock_guard lock(mu_);
    receipts_.push_back(receipt);
    if (receipt.kind != Receipt::kAlive) changed_.notify_all();
  };
  ticker_.reset(
      params_.env->StartThread({}, "tfsnap_tick", [this] { TickLoop(); }));
}

Writer::~Writer() {
  Stop();
  threads_.clear();
  ticker_.reset();
}

void Writer::Stop() {
  {
    std::lock_guard lock(mu_);
    stopped_ = true;
  }
  changed_.notify_all();
  cancellation_.StartCancel();
}

absl::StatusOr<std::optional<std::vector<Receipt>>> Writer::Collect(
    const NextTask& next_task) {
  const absl::Time deadline = absl::Now() + timing::kHeartbeat;
  std::unique_lock lock(mu_);
  for (;; changed_.wait_for(lock, absl::ToChronoMilliseconds(kStagger))) {
    const absl::Time now = last_collected_ = absl::Now();
    const size_t allowed = std::min<int64_t>(
        options_.threads, 1 + (now - staging_.started) / kStagger);
    while (!stopped_ && !no_more_tasks_ && unfinished_.size() < allowed) {
      // The dispatcher is asked on this thread alone, which the service owns,
      // so that none of ours is stuck on it when the writer is destroyed.
      lock.unlock();
      TFSNAP_ASSIGN(std::optional<Task> task, next_task());
      std::shared_ptr<Attempt> attempt;
      if (task) {
        attempt = std::make_shared<Attempt>(*task, &staging_);
        attempt->SendAlive();
      }
      lock.lock();
      no_more_tasks_ |= !task;
      if (!task) break;
      unfinished_.push_back(attempt);
      queued_.push_back({*task, attempt});
      if (threads_.size() < unfinished_.size()) {
        threads_.emplace_back(params_.env->StartThread({}, "tfsnap_write",
                                                       [this] { WorkLoop(); }));
      }
      changed_.notify_all();
    }
    if (now - last_alive_ >= timing::kHeartbeat) {
      last_alive_ = now;
      const auto attempts = unfinished_;
      lock.unlock();
      for (const auto& attempt : attempts) attempt->SendAlive();
      lock.lock();
    }
    if (!receipts_.empty()) return std::exchange(receipts_, {});
    if (stopped_ || (no_more_tasks_ && unfinished_.empty()))
      return std::nullopt;
    if (now >= deadline) return std::vector<Receipt>();
  }
}

bool Writer::StagingIsOpen() const {
  return Exists(options_.staging + "/open").value_or(true);
}

absl::Status Writer::Prepare() {
  // A network file system takes a moment to show another host's new file.
  for (int tries = 0; !StagingIsOpen(); ++tries) {
    if (tries == 50 || cancellation_.IsCancelled()) {
      return FailedPrecondition(
          "The worker on ", tensorflow::port::Hostname(), " cannot see ",
          options_.staging,
          ". Save to a file system that the caller and all workers share, "
          "under the same path.");
    }
    absl::SleepFor(absl::Milliseconds(100));
  }
  ready_ = true;
  TFSNAP_ASSIGN(pipeline_, options_.load());
  return absl::OkStatus();
}

void Writer::WorkLoop() {
  std::call_once(prepare_once_, [this] { prepared_ = Prepare(); });
  PartRunner runner(&pipeline_, params_);
  std::unique_lock lock(mu_);
  for (;;) {
    changed_.wait(lock, [&] { return stopped_ || !queued_.empty(); });
    if (stopped_) return;
    const Work work = queued_.front();
    queued_.pop_front();
    lock.unlock();
    const absl::Status status =
        prepared_.ok() ? runner.Run(work.task, work.attempt.get()) : prepared_;
    if (!status.ok() && !cancellation_.IsCancelled())
      work.attempt->Fail(status);
    lock.lock();
    unfinished_.remove(work.attempt);
    no_more_tasks_ |= !status.ok();
    changed_.notify_all();
    if (!status.ok()) return;
  }
}

void Writer::TickLoop() {
  std::unique_lock lock(mu_);
  for (int tick = 1; !changed_.wait_for(lock, 100ms, [&] { return stopped_; });
       ++tick) {
    const auto attempts = unfinished_;
    const bool abandoned = absl::Now() - last_collected_ > kAbandoned;
    lock.unlock();
    // The coordinator closes the staging folder when it ends or is replaced.
    if (abandoned || (ready_ && tick % 5 == 0 && !StagingIsOpen()))
      return Stop();
    for (const auto& attempt : attempts) attempt->Tick();
    lock.lock();
  }
}

}  // namespace tfsnap
