// The dataset that reads a view of snapshots.
#ifndef TFSNAP_KERNELS_READ_TF_READ_DATASET_H_
#define TFSNAP_KERNELS_READ_TF_READ_DATASET_H_

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "kernels/common/dataset_support.h"
#include "kernels/read/reader.h"
#include "kernels/read/view/checkpoint.h"
#include "kernels/read/view/epoch_counter.h"

namespace tfsnap {

class ReadDataset : public SerializableDataset {
 public:
  enum Input {
    kPaths,
    kLoadKeys,
    kWaits,
    kSpecs,
    kSteps,
    kEpochKey,
    kTimeout,
    kStart,
    kEmpty
  };

  explicit ReadDataset(OpKernelContext* ctx);
  absl::Status Init();

  // The dataset in a variant tensor, if it is one of these.
  static absl::StatusOr<const ReadDataset*> In(const Tensor& variant);

  absl::StatusOr<View> NewView() const;
  const std::vector<ColumnSpec>& columns() const { return columns_; }
  RowSize row_size() const { return row_size_; }
  absl::Duration timeout() const { return timeout_; }
  const std::shared_ptr<EpochCounter>& epochs() const { return epochs_; }

  // The elements at `indices`, stacked in that shape. Negative ones count from
  // the end.
  absl::Status Gather(const Tensor& indices,
                      tensorflow::CancellationManager* cancellation,
                      std::vector<Tensor>* out) const;

  // The chunks of the first snapshot list so far, even if its save has failed.
  absl::StatusOr<std::vector<Chunk*>> ListChunks() const;

  int64_t CardinalityInternal(
      tensorflow::data::CardinalityOptions) const override;
  absl::Status MakeSplitProviders(
      std::vector<std::unique_ptr<SplitProvider>>* providers) const override;

 protected:
  std::unique_ptr<IteratorBase> MakeIteratorInternal(
      const std::string& prefix) const override;
  absl::Status AsGraphDefInternal(SerializationContext* ctx,
                                  DatasetGraphDefBuilder* graph,
                                  tensorflow::Node** output) const override;

 private:
  class Iterator;
  class Splits;
  struct Lookup;

  std::vector<Tensor> EmptyBatch() const;

  std::vector<int> splits_types_;
  bool advance_epoch_at_end_ = false, strict_ = true;
  std::vector<ColumnSpec> columns_;
  RowSize row_size_;
  absl::Duration timeout_;
  std::shared_ptr<EpochCounter> epochs_;
  // Holds the snapshots open and the buffers warm from iterator to iterator.
  const std::shared_ptr<BufferPool> pool_ = BufferPool::Shared();
  mutable std::mutex view_mu_;
  mutable View view_;
  mutable std::shared_ptr<Lookup> lookup_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_READ_TF_READ_DATASET_H_
