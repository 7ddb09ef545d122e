// The elements that helpers compute from some portions, in order.
#ifndef TFSNAP_CORE_HELPERS_PORTION_READER_H_
#define TFSNAP_CORE_HELPERS_PORTION_READER_H_

#include <memory>
#include <optional>

#include "core/base/interrupts.h"
#include "core/base/process_bound.h"
#include "core/helpers/helper_pool.h"
#include "core/helpers/rows.h"
#include "core/write/part_notes.h"

namespace tfsnap {

// Not thread-safe.
class PortionReader {
 public:
  struct Options {
    HelperProgram program;
    SentRows::Layout layout;
    int64_t seed = 0;  // Of the function's random numbers; 0 for a new one.
    int64_t salt = 0;  // Changes what they are.
    int64_t most_processes = 0;  // 0 for one on each core.
  };
  // The number of the next portion, or nothing at the end.
  using NextPortion =
      absl::FunctionRef<absl::StatusOr<std::optional<int64_t>>()>;

  // `notes` is null outside a save, and must outlive this.
  PortionReader(Options options, PartNotes* notes);
  ~PortionReader();

  // An error of one input leaves the reader at the next.
  absl::Status Next(NextPortion next_portion, IsCancelled is_cancelled,
                    Arrays* element, bool* end);

 private:
  std::shared_ptr<HelperPool> TakeIdlePool();
  // Leaves `rows_` empty at the end.
  absl::Status AwaitRows(NextPortion next_portion, IsCancelled is_cancelled);
  absl::Status Take(HelperMessage message);
  void GiveUp();

  Options options_;
  PartNotes* const notes_;
  // A pipeline that is cut has one thread, and so one helper, for each core.
  const bool is_cut_;
  const int made_in_ = ForkCount();
  std::shared_ptr<HelperPool> pool_;
  bool has_all_portions_ = false;
  SentRows rows_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_HELPERS_PORTION_READER_H_
