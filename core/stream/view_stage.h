// The base of the stages at which a stream begins. Each reads a view.
//
// Its words, which the stages' own files call VIEW, are these:
//
//   NUMBER   of the view among the program's tensors
//   OPENED   whether Compute gives the rows in the view's batches, for a later
//            "restack", and not those batches
//   SLOT     that counts the passes over the view
//   SLOTS    a pair for each step that has a slot: its number, and the slot
#ifndef TFSNAP_CORE_STREAM_VIEW_STAGE_H_
#define TFSNAP_CORE_STREAM_VIEW_STAGE_H_

#include <map>
#include <memory>
#include <vector>

#include "core/decode/decoder.h"
#include "core/fetch/cursor.h"
#include "core/stream/arguments.h"

namespace tfsnap {

class ViewStage : public Stage {
 public:
  // One pass over the view. If earlier ones were cut short, the steps' own pass
  // numbers are `shifted` from those that the view's formula gives.
  struct Pass {
    int64_t number = 0;
    std::map<int, int64_t> shifted = {};  // By step.
  };

  // Consecutive items of the view, with their reads planned. It is the origin
  // of their refs.
  struct ItemGroup {
    ~ItemGroup() {
      if (held_bytes) *held_bytes -= bytes;
    }

    ViewStage* stage;
    std::shared_ptr<const Pass> pass;
    int64_t first = 0, count = 0;
    PlannedElement planned;
    // Whether it is one item, which `planned` has all of. If not, it is rows in
    // one read, which begin at `range`.
    bool whole = false;
    ItemRange range;
    // If a batch's rows have been planned one by one, where each begins in
    // `planned.by_read`.
    std::vector<uint32_t> row_starts;
    // Whether its rows are read one by one, with nothing kept in memory.
    bool unheld = false;
    int64_t bytes = 0;
    std::shared_ptr<std::atomic<int64_t>> held_bytes;
  };

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override;
  Key KeyOf(const Ref& ref) const override;
  ViewStage* Stored() override { return decodes_items_ ? nullptr : this; }
  Gives gives() const override {
    return view_.batch_levels ? Gives::kViewBatches : Gives::kOther;
  }
  int columns() const override { return specs_.size(); }
  void Describe(ChoosingSteps* out) const override;
  void SpendPass() override {}

  // The batch of some rows, decoded straight into place.
  absl::StatusOr<Arrays> Stack(Refs refs);
  // An item's tensors. Each read is let go once it is decoded, so this can be
  // done only once.
  absl::StatusOr<Arrays> Consume(const Ref& item);
  // The batch of some of a batch's rows.
  absl::StatusOr<Ref> PartOf(const ItemGroup& batch,
                             absl::Span<const int> rows);

  // Goes to a position in a pass. A stream's positions count items, and if the
  // view does all the choosing, examples.
  virtual void Seek(Pass pass, int64_t position) = 0;
  // Whether Next can get on without a refresh of the view.
  virtual bool Ready() = 0;
  // Has what a restore has changed take effect after the items given so far.
  virtual void Settle() {}

  View& view() { return view_; }
  Loader& loader() { return decoder_->loader(); }
  const ViewSource& source() const { return *source_; }
  int64_t pass() const { return pass_->number; }
  int slot() const { return slot_; }

 protected:
  explicit ViewStage(Arguments& arguments);

  void StartPass() override;
  // Makes the view that of a pass.
  void Enter(std::shared_ptr<const Pass> pass);
  // Counts the passes that the view's steps have begun by an item. Without
  // `may_begin` it gives false, and counts nothing, if the item begins one.
  bool CountPasses(int64_t item, bool may_begin);
  // The same at the view's end, which may lie in a pass that has given nothing.
  void CountToEnd() {
    same_until_ = 0;
    if (view_.root->extent().count < kEndless)
      CountPasses(kEndless - 1, /*may_begin=*/true);
  }
  // Has the cursor find the next item's rows. Its reads may be left to PartOf.
  absl::Status PlanItem(ItemGroup* items, bool with_reads);
  static Ref RefTo(const std::shared_ptr<ItemGroup>& items, int64_t index = 0);

  const ViewSource* source_ = nullptr;
  View view_;
  std::optional<Cursor> cursor_;
  std::shared_ptr<const Pass> pass_;
  bool composes_rows_ =
      false;  // Of several stored ones, by `pack` or `window`.

 private:
  int64_t SumOfPasses(int64_t items);
  int64_t OffsetOf(int step, const Pass& pass) const;
  std::vector<RowsInRead> ReadsOf(Refs refs) const;
  absl::StatusOr<Table> ComputeItems(Refs refs);
  // Arrays with no data, or an empty table if the indexes do not have them all.
  absl::StatusOr<Table> ShapesFromIndexes(Refs refs, const Request& request);
  // The wanted columns that some rows have. All lists have the index's.
  absl::InlinedVector<int, 8> WantedOf(const RowsInRead& rows,
                                       const Request& request) const;
  absl::StatusOr<Table> ComputeCells(Refs refs, const Request& request);
  absl::Status AddCell(absl::string_view record, int column, bool own,
                       Arrays* cells) const;

  bool opened_ = false;
  bool decodes_items_ = false;  // Each by itself, and not as rows of a table.
  int slot_ = 0;
  std::map<int, int> slots_;  // By step.
  // By step, the formula's number for the pass that the iterator began with.
  std::map<int, int64_t> bases_;
  int64_t sum_of_passes_ = 0, same_until_ = 0;  // Items with that sum.

  std::vector<ColumnSpec> specs_;  // Of one row.
  bool stacks_ = true;             // Whether all rows have the same shapes.
  mutable std::optional<Decoder> decoder_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_VIEW_STAGE_H_
