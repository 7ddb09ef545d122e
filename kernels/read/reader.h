// Reads a view ahead of its consumer, on several threads and in order.
#ifndef TFSNAP_KERNELS_READ_READER_H_
#define TFSNAP_KERNELS_READ_READER_H_

#include <memory>
#include <mutex>
#include <vector>

#include "kernels/read/decode/decoder.h"
#include "kernels/read/fetch/cursor.h"
#include "kernels/read/read_ahead.h"
#include "kernels/read/view/checkpoint.h"

namespace tfsnap {

struct ReadOptions {
  std::vector<ColumnSpec> columns;
  RowSize row_size;
  std::vector<tensorflow::Tensor> empty_batch;  // For a share with no rows.
  absl::Duration timeout;
  int threads;
};

// One consumer calls the methods, one at a time. Next and Skip wait for a save.
class Reader : private ReadAhead {
 public:
  Reader(View view, ReadOptions options);
  ~Reader() override { Stop(); }

  absl::Status Next(tensorflow::CancellationManager* cancellation,
                    std::vector<tensorflow::Tensor>* out, bool* end);
  // Passes over `count` elements without reading them; says how many there
  // were.
  absl::StatusOr<int64_t> Skip(tensorflow::CancellationManager* cancellation,
                               int64_t count);

  // Drops what was read ahead, and lets `move` change the view and the cursor.
  void Reposition(const std::function<void(View*, Cursor*)>& move);

  // Fills in what the consumer has reached, but for the epochs.
  absl::Status Save(ViewState* state);

 private:
  struct Result {
    absl::Status status;
    std::vector<tensorflow::Tensor> tensors;
    Position after;
  };
  struct ElementGroup : Group {
    std::vector<PlannedElement> planned;
    std::vector<Result> results;
    std::optional<Result> failure;  // Of planning, after the others.
  };

  std::shared_ptr<Group> Plan(size_t most, bool awaited) override;
  void Compute(Group* group) override;
  absl::Status Await(tensorflow::CancellationManager* cancellation,
                     bool* at_end) override;
  bool ReadsWait() override { return decoder_.loader().ReadsWait(); }
  bool Remote() override { return decoder_.loader().remote(); }

  const ReadOptions options_;
  const bool by_rows_;

  View view_;      // Guarded by plan_mu_.
  Cursor cursor_;  // Guarded by plan_mu_.
  Decoder decoder_;

  // The consumer's own.
  std::shared_ptr<ElementGroup> current_;
  size_t next_result_ = 0;
  bool was_interrupted_ = false;  // Since the last Reposition.
  Position position_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_READ_READER_H_
