// The base of the stages at which a stream begins. Each reads a view.
#ifndef TFSNAP_KERNELS_STREAM_VIEW_STAGE_H_
#define TFSNAP_KERNELS_STREAM_VIEW_STAGE_H_

#include <memory>
#include <vector>

#include "kernels/read/tf/read_dataset.h"
#include "kernels/stream/arguments.h"

namespace tfsnap {

// Its word is READER, the number of a TfsnapReadDataset among the op's tensors.
class ViewStage : public Stage {
 public:
  // Consecutive items of the view, with their reads planned. It is the origin
  // of their refs.
  struct ItemGroup {
    ~ItemGroup() {
      if (held_bytes) *held_bytes -= bytes;
    }

    int64_t pass = 0, first = 0, count = 0;
    PlannedElement planned;
    // Whether `planned` can be decoded only as a whole. If not, it is rows in
    // one read.
    bool whole = false;
    // Whether its rows are read one by one, with nothing kept in memory.
    bool unheld = false;
    int64_t bytes = 0;
    std::shared_ptr<std::atomic<int64_t>> held_bytes;
  };

  absl::StatusOr<Table> Compute(Refs refs, const Request& request) override;
  ViewStage* Stored() override { return rows_are_batches_ ? nullptr : this; }
  bool GivesGroups() const override { return false; }
  int columns() const override { return specs_.size(); }

  // The batch of some rows, decoded straight into place.
  absl::StatusOr<std::vector<Tensor>> Stack(Refs refs);

  // Whether Next can get on without a refresh of the view.
  virtual bool Ready() = 0;
  // Called when a restore has made all its refs.
  virtual absl::Status FinishRestore() { return absl::OkStatus(); }

  // Has what a restore has changed take effect after the items given so far.
  virtual void Settle() {}

  View& view() { return view_; }
  Loader& loader() { return decoder_->loader(); }
  const ReadDataset& reader() const { return *reader_; }

 protected:
  // With `opens_batches`, the rows are those inside the view's batches.
  ViewStage(Arguments& arguments, bool opens_batches);

  const ReadDataset* reader_ = nullptr;
  View view_;
  std::optional<Cursor> cursor_;
  bool rows_are_batches_ = false, packed_ = false;

 private:
  std::vector<RowsInRead> ReadsOf(Refs refs) const;
  absl::StatusOr<Table> ComputeBatches(Refs refs);
  // Cells with no data, or an empty table if the indexes do not have them all.
  absl::StatusOr<Table> ShapesFromIndexes(Refs refs, const Request& request);
  // The wanted columns that some rows have. All lists have the index's.
  absl::InlinedVector<int, 8> WantedOf(const RowsInRead& rows,
                                       const Request& request) const;
  absl::StatusOr<Table> ComputeCells(Refs refs, const Request& request);
  absl::Status AddCell(std::string_view record, int column, bool own,
                       Cells* cells) const;

  std::vector<ColumnSpec> specs_;  // Of one row.
  bool stacks_ = true;             // Whether all rows have the same shapes.
  mutable std::optional<Decoder> decoder_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_STREAM_VIEW_STAGE_H_
