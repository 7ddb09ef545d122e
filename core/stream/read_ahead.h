// Works ahead of a consumer, on several threads and in order.
#ifndef TFSNAP_CORE_STREAM_READ_AHEAD_H_
#define TFSNAP_CORE_STREAM_READ_AHEAD_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "core/base/interrupts.h"
#include "core/base/status.h"
#include "core/base/store_limits.h"
#include "core/base/threads.h"

namespace tfsnap {

// A subclass plans groups of elements, one group at a time, and computes them,
// several at a time. One consumer takes them. Only the consumer ever waits for
// a save, so the threads can always be stopped.
class ReadAhead {
 public:
  struct Options {
    int threads;
    bool in_order = false;    // Whether groups are computed one after another.
    int64_t most_ahead = -1;  // Groups, if there is such a limit.
  };

  explicit ReadAhead(Options options) : options_(options) {}
  virtual ~ReadAhead() = default;

 protected:
  // Consecutive elements that one thread computes: enough of them to be worth
  // the hand-over between threads.
  struct Group {
    virtual ~Group() = default;
    int64_t bytes = 0;
    bool claimed = false, done = false;
  };

  // Plans up to `most` elements, or gives null if none is ready. It is called
  // under plan_mu_. `awaited` says that the consumer needs the first one now.
  virtual std::shared_ptr<Group> Plan(size_t most, bool awaited) = 0;
  virtual void Compute(Group* group) = 0;
  // Returns when HasGroup(), or when Plan has something, or at the end.
  virtual absl::Status Await(IsCancelled is_cancelled, bool* at_end) = 0;
  // Whether reads have to wait, and whether that is for a network.
  virtual bool ReadsWait() = 0;
  virtual bool Remote() = 0;

  // The next group, computed; null at the end. A call that is interrupted takes
  // none, so a later one may give a group with that call's Cancelled in it.
  absl::StatusOr<std::shared_ptr<Group>> Take(IsCancelled is_cancelled);
  bool HasGroup();
  // Drops what was planned. The caller holds plan_mu_.
  void DropGroups();
  // A subclass calls this before its members are destroyed.
  void Stop();

  // Takes plan_mu_ for a save of the state. A signal's handler may ask for one
  // while the consumer waits in Take, with that lock or without.
  absl::StatusOr<std::unique_lock<std::recursive_timed_mutex>> LockToSave();

  std::recursive_timed_mutex plan_mu_;  // Taken before mu_.

 private:
  bool WantsGroup();
  absl::StatusOr<bool> PlanGroup(bool for_consumer);
  bool ComputeGroup(std::unique_lock<std::mutex>& lock);
  bool Work(std::unique_lock<std::mutex>& lock);
  void Help();

  const Options options_;
  const int64_t bytes_ahead_of_store_ = BytesAheadOfStore();

  std::mutex mu_;  // Guards this paragraph. The next is the consumer's own.
  std::condition_variable group_done_, work_available_;
  std::deque<std::shared_ptr<Group>> groups_;
  int64_t group_bytes_ = 0;
  size_t groups_taken_ = 0;  // Since groups were last dropped.
  bool planning_ = false, starved_ = false;
  std::atomic<bool> stopped_{false};

  std::vector<std::unique_ptr<Thread>> threads_;
  int threads_made_in_ = 0;
  bool taking_ = false;
};

// How many threads may work ahead, if the host allows `pool_size`.
int ThreadsAhead(int pool_size);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_READ_AHEAD_H_
