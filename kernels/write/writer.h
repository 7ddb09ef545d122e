// The threads that write parts in one process, for one job.
#ifndef TFSNAP_KERNELS_WRITE_WRITER_H_
#define TFSNAP_KERNELS_WRITE_WRITER_H_

#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "kernels/write/attempt.h"
#include "kernels/write/health.h"
#include "kernels/write/part_runner.h"

namespace tfsnap {

class Writer {
 public:
  struct Options {
    std::string staging;
    Compression compression;
    int threads;
    bool is_worker;  // And not a part of the caller.
    // Reads what the pipeline needs; runs once, on one of the threads.
    std::function<absl::StatusOr<Pipeline>()> load;
  };
  // The next task, or none when all are handed out. It may block.
  using NextTask = std::function<absl::StatusOr<std::optional<Task>>()>;

  Writer(Options options, IteratorContext* ctx);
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
  tensorflow::CancellationManager cancellation_;
  IteratorContext::Params params_;
  Staging staging_;
  const std::shared_ptr<Health> health_;

  std::once_flag load_once_;
  absl::StatusOr<Pipeline> pipeline_;
  std::atomic<bool> sees_staging_{false};

  std::mutex mu_;
  std::condition_variable changed_;
  std::deque<Work> queued_;
  std::list<std::shared_ptr<Attempt>> unfinished_;
  std::vector<Receipt> receipts_;
  bool no_more_tasks_ = false, stopped_ = false;
  int ticks_uncollected_ = 0;
  absl::Time last_alive_;

  std::vector<std::unique_ptr<tensorflow::Thread>> threads_;
  std::unique_ptr<tensorflow::Thread> ticker_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_WRITE_WRITER_H_
