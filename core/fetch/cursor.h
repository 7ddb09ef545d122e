// Walks a view, and says which units make up each output element.
#ifndef TFSNAP_CORE_FETCH_CURSOR_H_
#define TFSNAP_CORE_FETCH_CURSOR_H_

#include <optional>
#include <vector>

#include "core/fetch/batch_limit.h"
#include "core/fetch/read_planner.h"
#include "core/format/tensor_wire.h"
#include "core/view/view.h"

namespace tfsnap {

// An element of a view that is still to be read.
struct PlannedElement {
  Dims batch;              // Empty for a single row.
  ItemRanges ranges = {};  // Its rows, in the leaves.
  std::vector<RowsInRead> by_read = {};
};

// Not thread-safe.
class Cursor {
 public:
  Cursor(View* view, RowSize row);

  // A position is the number of examples before it.
  void Seek(int64_t epoch, int64_t position);
  // Goes back to a position of the same pass.
  void Rewind(int64_t position) { pending_examples_ = position; }
  // Walks only the items [begin, end), as a split of the service does.
  void SeekItems(int64_t epoch, int64_t begin, int64_t end);

  // Whether Next can make progress without a refresh, or this is the end.
  bool Ready();
  bool AtEnd();

  // Finds the rows of the next item, of which a dropped batch has none. Needs
  // Ready() and not AtEnd(). An error passes over the item.
  absl::Status Next(PlannedElement* planned);
  absl::Status PlanReads(absl::Span<const ItemRange> ranges,
                         std::vector<RowsInRead>* by_read, int64_t* bytes);

  // While it hurries, it reads only the rows that it plans, and not the runs
  // that a shuffle takes them from. That is sooner done, and of no use to later
  // rows.
  void Hurry(bool hurries);

  // Passes over up to `count` of the items that are ready; says how many.
  int64_t Skip(int64_t count);
  int64_t position() const;
  int64_t item() const { return item_; }

  // Plans items by number, stacked in the shape `outer`, as point reads.
  absl::StatusOr<PlannedElement> Gather(const std::vector<int64_t>& items,
                                        const Dims& outer);

  ReadPlanner& reads() { return reads_; }

 private:
  bool Resolve();
  absl::Status CheckSize(const ItemRanges& batches, int64_t shift) const;
  int64_t ShiftAt(int64_t item) const;
  int64_t ExamplesBefore(int64_t item) const;
  absl::StatusOr<ItemRanges> Expand(ItemRanges items, int64_t shift,
                                    Dims* dims);

  View& view_;
  const BatchLimit limit_;
  ReadPlanner reads_;
  bool in_a_hurry_ = false;
  int64_t epoch_ = 0, item_ = 0, end_ = kEndless;
  // A position that cannot be turned into an item until more is written.
  std::optional<int64_t> pending_examples_;
  // After a seek to the middle of a batch, the batches up to the end of that
  // repetition start this many examples later.
  int64_t shift_ = 0, shifted_repetition_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FETCH_CURSOR_H_
