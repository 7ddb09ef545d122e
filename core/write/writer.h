// The threads that write parts in one process, for one job.
#ifndef TFSNAP_CORE_WRITE_WRITER_H_
#define TFSNAP_CORE_WRITE_WRITER_H_

#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/base/threads.h"
#include "core/write/attempt.h"
#include "core/write/health.h"

namespace tfsnap {

// Computes parts, on one thread.
class PartRunner {
 public:
  virtual ~PartRunner() = default;

  // Gives `attempt` all the part's elements, and finishes it. After an error it
  // is not called again.
  virtual absl::Status Run(const Task& task, Attempt* attempt) = 0;
  // Whether its error is due to this process, so that another may do better.
  virtual bool IsHostUnfit() const { return false; }
};

// Gives each thread a runner of one pipeline. Thread-safe.
class PartRunners {
 public:
  virtual ~PartRunners() = default;

  virtual absl::StatusOr<std::unique_ptr<PartRunner>> New() = 0;
  // Makes their runs end soon.
  virtual void Cancel() = 0;
};

class Writer {
 public:
  struct Options {
    std::string staging;
    Compression compression;
    int threads;
    bool is_worker;  // And not a part of the caller.
  };
  // The next task, or none when all are handed out. It may block.
  using NextTask = std::function<absl::StatusOr<std::optional<Task>>()>;

  Writer(Options options, std::unique_ptr<PartRunners> runners);
  ~Writer();

  // Gives idle threads their tasks, and returns the receipts that have come in
  // within a second. Returns nullopt when the work is done or has stopped.
  absl::StatusOr<std::optional<std::vector<Receipt>>> Collect(
      const NextTask& next_task);

 private:
  struct Work {
    Task task;
    std::shared_ptr<Attempt> attempt;
  };

  void WorkLoop();
  void TickLoop();
  bool StagingIsOpen() const;
  bool AwaitStaging();
  void SendHeartbeats(std::unique_lock<std::mutex>& lock);
  void Stop();

  const Options options_;
  const std::unique_ptr<PartRunners> runners_;
  Staging staging_;
  const std::shared_ptr<Health> health_;

  std::atomic<bool> sees_staging_{false};

  std::mutex mu_;
  std::condition_variable changed_;
  std::deque<Work> queued_;
  std::list<std::shared_ptr<Attempt>> unfinished_;
  std::vector<Receipt> receipts_;
  bool no_more_tasks_ = false, stopped_ = false;
  int ticks_uncollected_ = 0;
  absl::Time last_alive_;

  std::vector<std::unique_ptr<Thread>> threads_;
  std::unique_ptr<Thread> ticker_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_WRITE_WRITER_H_
