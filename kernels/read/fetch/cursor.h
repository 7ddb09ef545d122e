// Walks a view, and says which units make up each output element.
#ifndef TFSNAP_KERNELS_READ_FETCH_CURSOR_H_
#define TFSNAP_KERNELS_READ_FETCH_CURSOR_H_

#include <optional>
#include <vector>

#include "kernels/format/tensor_wire.h"
#include "kernels/format/view_state.h"
#include "kernels/read/fetch/batch_limit.h"
#include "kernels/read/fetch/read_planner.h"
#include "kernels/read/view/view.h"

namespace tfsnap {

// Where an element stands in its epoch, whatever the hosts, the batch size and
// the place that reading began at. A map's random numbers are drawn by it.
struct ElementKey {
  int64_t pass = 0;
  int64_t first = 0;  // The position of its batch's first row, or its own.
  // For a share: the rows of the whole batch, and its own rows' places there.
  int64_t rows = 0;
  std::vector<int32_t> places;
};

// An output element that is still to be read.
struct PlannedElement {
  Dims batch;                       // Empty for a single element.
  std::vector<RowsInRead> by_read;  // Empty for a batch of no rows.
  int64_t place = 0;  // Under "rows": its share's size << 32 | its row.
  Position after;
  ElementKey key;
};

// Not thread-safe.
class Cursor {
 public:
  Cursor(View* view, RowSize row);

  void Seek(int64_t epoch, Position position);
  // Goes back to a position of the same pass.
  void Rewind(Position position);
  // Walks only the items [begin, end), as a split of the service does.
  void SeekItems(int64_t epoch, int64_t begin, int64_t end);

  // Whether Next can make progress without a refresh, or this is the end.
  bool Ready();
  bool AtEnd();

  // Plans the next item, which may be no output element or several. Needs
  // Ready() and not AtEnd(). An error passes over the item.
  absl::Status Next(std::vector<PlannedElement>* out, int64_t* bytes);

  // While it hurries, it reads only the rows that it plans, and not the runs
  // that a shuffle takes them from. That is sooner done, and of no use to later
  // rows.
  void Hurry(bool hurries);

  // Whether each item is one output element, so that Skip can be used.
  bool CanSkip() const;
  // Passes over up to `count` of the items that are ready; says how many.
  int64_t Skip(int64_t count);
  Position position() const;
  // The output elements still to come, given a complete and finite extent.
  int64_t Left();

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
  absl::Status PlanShares(ItemRanges ranges, int64_t rows,
                          const ElementKey& key,
                          std::vector<PlannedElement>* out, int64_t* bytes);
  absl::Status PlanReads(absl::Span<const ItemRange> ranges,
                         PlannedElement* planned, int64_t* bytes);

  absl::Status PlanRead(ItemRange range, PlannedElement* planned,
                        int64_t* bytes);

  View& view_;
  const BatchLimit limit_;
  ReadPlanner reads_;
  bool in_a_hurry_ = false;
  int64_t epoch_ = 0, item_ = 0, end_ = kEndless;
  // A position that cannot be turned into an item until more is written.
  std::optional<int64_t> pending_examples_;
  int64_t first_share_ = 0, first_row_ = 0;  // Of item_.
  // After a seek to the middle of a batch, the batches up to the end of that
  // repetition start this many examples later.
  int64_t shift_ = 0, shifted_repetition_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_READ_FETCH_CURSOR_H_
