#include "core/stream/read_ahead.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "core/base/host_limits.h"
#include "core/base/interrupts.h"
#include "core/base/process_bound.h"
#include "core/base/size_of.h"
#include "core/base/threads.h"

namespace tfsnap {
namespace {

constexpr int kMaxThreads = 8;
constexpr size_t kGroupElements = 256;
constexpr int64_t kBytesAhead = 64 << 20;
// A look at so few should not fetch all that a reader keeps ahead of a store.
constexpr size_t kFewGroups = 16;

}  // namespace

int ThreadsAhead(int pool_size) {
  // One core is left to the consumer.
  return std::clamp(std::min(pool_size, UsableCores() - 1), 1, kMaxThreads);
}

void ReadAhead::Stop() {
  {
    std::lock_guard lock(mu_);
    stopped_ = true;
  }
  work_available_.notify_all();
  threads_.clear();
  groups_.clear();
}

absl::StatusOr<std::unique_lock<std::recursive_timed_mutex>>
ReadAhead::LockToSave() {
  if (!CancelScope::IsUnderway()) return LockInSteps(plan_mu_);
  // The holder may need a read that this thread has left for the handler.
  std::unique_lock lock(plan_mu_, std::chrono::seconds(10));
  if (lock) return lock;
  return absl::UnavailableError(
      "The iterator's state cannot be taken while it waits for this read. Let "
      "the signal's handler set a flag, and take the state after `next`.");
}

bool ReadAhead::HasGroup() {
  std::lock_guard lock(mu_);
  return !groups_.empty();
}

void ReadAhead::DropGroups() {
  std::lock_guard lock(mu_);
  groups_.clear();
  group_bytes_ = groups_taken_ = 0;
}

// Many iterators are made to take a single batch. So the reader works ahead by
// no more groups than the consumer has taken so far.
bool ReadAhead::WantsGroup() {
  if (planning_ || starved_ || groups_taken_ < 2) return false;
  if (options_.most_ahead >= 0 && SizeOf(groups_) >= options_.most_ahead)
    return false;
  const bool remote = Remote();
  int64_t most_bytes = remote ? bytes_ahead_of_store_ : kBytesAhead;
  if (groups_taken_ < kFewGroups)
    most_bytes = std::min(most_bytes, kBytesAhead);
  if (groups_.size() >= 2 && group_bytes_ >= most_bytes) return false;
  if (remote) return true;
  const size_t depth = ReadsWait() ? kIoThreads : 2 * options_.threads + 2;
  return groups_.size() < std::min(groups_taken_, depth);
}

absl::StatusOr<bool> ReadAhead::PlanGroup(bool for_consumer) {
  TFSNAP_ASSIGN(const auto plan_lock, LockInSteps(plan_mu_));
  std::unique_lock lock(mu_);
  if (for_consumer && !groups_.empty()) return true;
  const size_t most =
      std::min(kGroupElements, size_t{1} << std::min<size_t>(groups_taken_, 8));
  lock.unlock();
  std::shared_ptr<Group> group = Plan(most, for_consumer);
  lock.lock();
  starved_ = !group;
  if (starved_) return false;
  group_bytes_ += group->bytes;
  groups_.push_back(std::move(group));
  return true;
}

bool ReadAhead::ComputeGroup(std::unique_lock<std::mutex>& lock) {
  const auto next =
      std::find_if(groups_.begin(), groups_.end(), [&](const auto& group) {
        return options_.in_order ? !group->done : !group->claimed;
      });
  if (next == groups_.end() || (*next)->claimed) return false;
  const std::shared_ptr<Group> group = *next;
  group->claimed = true;
  lock.unlock();
  Compute(group.get());
  lock.lock();
  group->done = true;
  group_done_.notify_all();
  return true;
}

bool ReadAhead::Work(std::unique_lock<std::mutex>& lock) {
  // Where reads must wait, planning a group starts its reads in the background,
  // so it comes before decoding.
  if (!(ReadsWait() && WantsGroup()) && ComputeGroup(lock)) return true;
  if (!WantsGroup()) return false;
  planning_ = true;
  lock.unlock();
  PlanGroup(/*for_consumer=*/false).IgnoreError();
  lock.lock();
  planning_ = false;
  work_available_.notify_all();
  return true;
}

void ReadAhead::Help() {
  const InBackground background;
  const CancelScope scope([this] { return stopped_.load(); });
  std::unique_lock lock(mu_);
  while (!stopped_) {
    if (!Work(lock)) work_available_.wait(lock);
  }
}

absl::StatusOr<std::shared_ptr<ReadAhead::Group>> ReadAhead::Take(
    IsCancelled is_cancelled) {
  if (!threads_.empty() && threads_made_in_ != ForkCount()) {
    return FailedPrecondition(
        "This iterator was in use when the process was forked, and its threads "
        "have stayed in the parent. Make a new iterator in the child.");
  }
  if (std::exchange(taking_, true)) {
    return FailedPrecondition(
        "A signal's handler has asked for an element of the iterator that the "
        "program is waiting for. It may only take that iterator's state.");
  }
  const absl::Cleanup taken = [this] { taking_ = false; };
  const CancelScope scope([&] { return is_cancelled(); });
  std::unique_lock lock(mu_);
  while (groups_.empty()) {
    lock.unlock();
    bool at_end = false;
    TFSNAP_ASSIGN(const bool has_one, PlanGroup(/*for_consumer=*/true));
    if (!has_one) TFSNAP_TRY(Await(is_cancelled, &at_end));
    lock.lock();
    if (at_end && groups_.empty()) return nullptr;
  }
  // The consumer's core would be idle, so it takes on later groups, unless one
  // of those could keep it waiting for a read.
  while (!groups_.front()->done) {
    const bool worked = !groups_.front()->claimed ? ComputeGroup(lock)
                                                  : !ReadsWait() && Work(lock);
    if (worked) continue;
    lock.unlock();  // Python's handlers may run between the steps.
    TFSNAP_TRY(WaitInSteps([&](auto step) {
      std::unique_lock inner(mu_);
      return groups_.front()->done ||
             group_done_.wait_for(inner, step) == std::cv_status::no_timeout;
    }));
    lock.lock();
  }
  // Python would drop the element for its KeyboardInterrupt.
  TFSNAP_TRY(CancelScope::Check());
  std::shared_ptr<Group> group = std::move(groups_.front());
  groups_.pop_front();
  group_bytes_ -= group->bytes;
  if (++groups_taken_ >= 2 && !starved_) {
    while (threads_.size() < static_cast<size_t>(options_.threads)) {
      threads_made_in_ = ForkCount();
      threads_.push_back(
          std::make_unique<Thread>("tfsnap_read", [this] { Help(); }));
    }
    work_available_.notify_all();
  }
  return group;
}

}  // namespace tfsnap
