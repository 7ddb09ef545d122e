// Reads a view ahead of its consumer, on several threads and in order.
#ifndef TFSNAP_KERNELS_READ_READER_H_
#define TFSNAP_KERNELS_READ_READER_H_

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/read/decode/decoder.h"
#include "kernels/read/fetch/cursor.h"
#include "tensorflow/core/platform/env.h"

namespace tfsnap {

struct ReadOptions {
  std::vector<ColumnSpec> columns;
  RowSize row_size;
  std::vector<tensorflow::Tensor> empty_batch;  // For a share with no rows.
  absl::Duration timeout;
  int threads;
};

// One consumer calls the methods, one at a time. Only Next and Skip wait for a
// save, and the reader's own threads never do.
class Reader {
 public:
  Reader(View view, ReadOptions options);
  ~Reader();

  absl::Status Next(tensorflow::CancellationManager* cancellation,
                    std::vector<tensorflow::Tensor>* out, bool* end);
  // Passes over `count` elements without reading them; says how many there
  // were.
  absl::StatusOr<int64_t> Skip(tensorflow::CancellationManager* cancellation,
                               int64_t count);

  // Drops what was read ahead, and lets `move` change the view and the cursor.
  void Reposition(const std::function<void(View*, Cursor*)>& move);

  // What the consumer has reached.
  Position position() const { return position_; }

  // For what must not run during a refresh or a change of position.
  template <typename Use>
  auto WithView(const Use& use) {
    std::lock_guard lock(cursor_mu_);
    return use(view_);
  }

 private:
  struct Result {
    absl::Status status;
    std::vector<tensorflow::Tensor> tensors;
    Position after;
  };
  // Consecutive elements that one thread decodes: enough of them to be worth
  // the hand-over between threads.
  struct Group {
    std::vector<PlannedElement> planned;
    std::vector<Result> results;
    std::optional<Result> failure;  // Of planning, after the others.
    int64_t bytes = 0;
    bool claimed = false, done = false;
  };

  bool ReadsWait() { return decoder_.loader().ReadsWait(); }
  bool WantsGroup();
  bool PlanGroup();
  bool DecodeGroup(std::unique_lock<std::mutex>& lock);
  absl::Status Fill(tensorflow::CancellationManager* cancellation, bool* end);
  bool Work(std::unique_lock<std::mutex>& lock);
  void Help();

  const ReadOptions options_;
  const bool by_rows_;

  std::mutex cursor_mu_;  // Taken before mu_.
  View view_;
  Cursor cursor_;
  Decoder decoder_;

  std::mutex mu_;
  std::condition_variable group_done_, work_available_;
  std::deque<std::shared_ptr<Group>> groups_;
  int64_t group_bytes_ = 0;
  size_t groups_taken_ = 0;  // Since the last change of position.
  bool planning_ = false, starved_ = false, stopped_ = false;

  // The consumer's own.
  std::shared_ptr<Group> current_;
  size_t next_result_ = 0;
  Position position_;

  std::vector<std::unique_ptr<tensorflow::Thread>> threads_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_READ_READER_H_
