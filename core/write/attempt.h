// One attempt at one part: takes its elements, and cuts them into chunks.
#ifndef TFSNAP_CORE_WRITE_ATTEMPT_H_
#define TFSNAP_CORE_WRITE_ATTEMPT_H_

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "core/base/timing.h"
#include "core/base/work_meter.h"
#include "core/write/chunk_writer.h"
#include "core/write/receipts.h"

namespace tfsnap {

// What all the attempts of one writer share.
struct Staging {
  std::string folder;
  Compression compression;
  std::function<void(const Receipt&)> send;

  absl::Time started;
  std::atomic<int64_t> staged_elements{0};
};

// One thread calls Add and Finish. Another calls Tick, so that a chunk is
// committed in time even while the pipeline is busy with the next element.
class Attempt {
 public:
  Attempt(const Task& task, Staging* staging)
      : task_(task), staging_(staging), hash_before_(task.committed_hash) {
    first_ = task.committed;
  }

  // Called by the thread that is to call Add.
  void Begin();
  // The elements that are already committed are only compared, by a hash.
  //
  // A Python function may give other values each time. So for its elements,
  // half of the hash is of the `input` that each comes from, and unless
  // `compares_values` is set, a replay need agree only in that half.
  absl::Status Add(const EncodedElement& element, std::optional<int64_t> input,
                   bool compares_values);
  // Each later chunk's receipt says that this input was left out.
  void Skipped(absl::string_view input, absl::string_view error);
  // Counts as progress.
  void NoteWork() { ++other_work_; }
  absl::Status Finish(bool source_ended);
  // Reports the error that ended the attempt.
  void Fail(const absl::Status& error, bool of_host);

  void Tick();
  void SendAlive(absl::string_view process = "");
  // As far as SendAlive has seen.
  absl::Duration StuckFor();

 private:
  Receipt NewReceipt(Receipt::Kind kind);
  absl::Status Stage(uint32_t flags);
  absl::Status ReplayDiffers();
  void StageIfOld();

  const Task task_;
  Staging* const staging_;
  bool replay_differs_ = false;

  std::mutex mu_;  // Guards the open chunk.
  absl::Status status_;
  std::atomic<int64_t> seen_{0}, other_work_{0};
  std::atomic<bool> missed_tick_{false};
  uint64_t hash_ = 0;
  std::optional<ChunkWriter> chunk_;
  std::string chunk_name_, skipped_;
  absl::Time chunk_opened_;

  std::mutex position_mu_;  // Apart from mu_, which is held during slow writes.
  int64_t first_;
  uint64_t hash_before_;
  std::optional<WorkMeter> thread_;
  int64_t progress_ = 0;
  absl::Time progressed_ = timing::Now();
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_WRITE_ATTEMPT_H_
