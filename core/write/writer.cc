#include "core/write/writer.h"

#include <unistd.h>

#include <chrono>

#include "absl/time/clock.h"
#include "core/base/files.h"
#include "core/base/interrupts.h"
#include "core/base/process.h"
#include "core/base/shared_by_key.h"
#include "core/base/timing.h"

namespace tfsnap {
namespace {

using namespace std::chrono_literals;  // NOLINT

constexpr auto kTick = 100ms;
// Nobody has asked for receipts for two minutes: the coordinator is gone. Ticks
// are counted, and not time, which also passes while this process is stopped.
constexpr int kAbandonedTicks = 1200;
// A worker takes tasks this far apart at first, so that the first one to hear
// of a job with few parts does not take them all.
constexpr absl::Duration kStagger = absl::Milliseconds(20);

std::string ProcessName() {
  return absl::StrCat(HostName(), " (process ", getpid(), ")");
}

}  // namespace

Writer::Writer(Options options, std::unique_ptr<PartRunners> runners)
    : options_(std::move(options)),
      runners_(std::move(runners)),
      health_(SharedByKey<Health>(options_.staging)) {
  staging_.folder = options_.staging;
  staging_.compression = options_.compression;
  staging_.started = last_alive_ = timing::Now();
  staging_.send = [this](const Receipt& receipt) {
    std::lock_guard lock(mu_);
    receipts_.push_back(receipt);
    if (receipt.kind != Receipt::kAlive) changed_.notify_all();
  };
  ticker_ = std::make_unique<Thread>("tfsnap_tick", [this] { TickLoop(); });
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
  runners_->Cancel();
}

absl::StatusOr<std::optional<std::vector<Receipt>>> Writer::Collect(
    const NextTask& next_task) {
  const absl::Time deadline = timing::Now() + timing::kHeartbeat;
  std::unique_lock lock(mu_);
  for (;; changed_.wait_for(lock, absl::ToChronoMilliseconds(kStagger))) {
    const absl::Time now = timing::Now();
    ticks_uncollected_ = 0;
    const size_t allowed =
        options_.is_worker
            ? std::min<int64_t>(options_.threads,
                                1 + (now - staging_.started) / kStagger)
            : options_.threads;
    while (sees_staging_ && !stopped_ && !no_more_tasks_ &&
           unfinished_.size() < allowed) {
      // The dispatcher is asked on this thread alone, which the service owns,
      // so that none of ours is stuck on it when the writer is destroyed.
      lock.unlock();
      if (!health_->MayTake(staging_.started)) {
        lock.lock();
        break;
      }
      TFSNAP_ASSIGN(std::optional<Task> task, next_task());
      std::shared_ptr<Attempt> attempt;
      if (task) {
        attempt = std::make_shared<Attempt>(*task, &staging_);
        attempt->SendAlive(ProcessName());
      }
      lock.lock();
      no_more_tasks_ |= !task;
      changed_.notify_all();
      if (!task) break;
      unfinished_.push_back(attempt);
      queued_.push_back({*task, attempt});
      if (threads_.size() < unfinished_.size()) {
        threads_.push_back(
            std::make_unique<Thread>("tfsnap_write", [this] { WorkLoop(); }));
      }
    }
    if (now - last_alive_ >= timing::kHeartbeat) {
      last_alive_ = now;
      SendHeartbeats(lock);
    }
    if (!receipts_.empty()) return std::exchange(receipts_, {});
    if (stopped_ || (no_more_tasks_ && unfinished_.empty()))
      return std::nullopt;
    if (now >= deadline) return std::vector<Receipt>();
  }
}

void Writer::SendHeartbeats(std::unique_lock<std::mutex>& lock) {
  if (!sees_staging_ && last_alive_ - staging_.started > timing::kUnseen) {
    receipts_.push_back({Receipt::kSeesNoStaging});
    receipts_.back().text = ProcessName();
  }
  const auto attempts = unfinished_;
  lock.unlock();
  for (const auto& attempt : attempts) attempt->SendAlive();
  lock.lock();
}

bool Writer::StagingIsOpen() const {
  return HasFile(options_.staging + "/open").value_or(true);
}

void Writer::WorkLoop() {
  const InBackground background;
  absl::StatusOr<std::unique_ptr<PartRunner>> runner = runners_->New();
  std::unique_lock lock(mu_);
  for (;;) {
    changed_.wait(
        lock, [&] { return stopped_ || no_more_tasks_ || !queued_.empty(); });
    if (stopped_ || queued_.empty()) return lock.unlock();
    const Work work = queued_.front();
    queued_.pop_front();
    lock.unlock();
    Attempt* attempt = work.attempt.get();
    attempt->Begin();
    health_->Began(attempt);
    if (runner.ok() && !*runner) runner = runners_->New();
    const absl::Status status =
        runner.ok() ? (*runner)->Run(work.task, attempt) : runner.status();
    lock.lock();
    const bool failed = !status.ok() && !stopped_;
    lock.unlock();
    health_->Ended(attempt, failed);
    if (failed) attempt->Fail(status, !runner.ok() || (*runner)->IsHostUnfit());
    if (!status.ok() && runner.ok()) runner->reset();

    lock.lock();
    unfinished_.remove(work.attempt);
    no_more_tasks_ |= !runner.ok();
    changed_.notify_all();
  }
}

// A network file system takes a while to show another host's new file.
bool Writer::AwaitStaging() {
  for (int tries = 0; !StagingIsOpen(); ++tries) {
    std::unique_lock lock(mu_);
    const int ticks = tries < 10 ? 1 : 10;
    if (!options_.is_worker ||
        (ticks_uncollected_ += ticks) > kAbandonedTicks ||
        changed_.wait_for(lock, ticks * kTick, [&] { return stopped_; })) {
      return false;
    }
  }
  std::lock_guard lock(mu_);
  sees_staging_ = true;
  changed_.notify_all();
  return true;
}

void Writer::TickLoop() {
  if (!AwaitStaging()) return Stop();
  const int look_every = IsLocal(options_.staging) ? 5 : 20;
  std::unique_lock lock(mu_);
  for (int tick = 1; !changed_.wait_for(lock, kTick, [&] { return stopped_; });
       ++tick) {
    const auto attempts = unfinished_;
    const bool abandoned =
        options_.is_worker && ++ticks_uncollected_ > kAbandonedTicks;
    lock.unlock();
    // The coordinator closes the staging folder when it ends or is replaced.
    if (abandoned || (tick % look_every == 0 && !StagingIsOpen()))
      return Stop();
    for (const auto& attempt : attempts) attempt->Tick();
    lock.lock();
  }
}

}  // namespace tfsnap
