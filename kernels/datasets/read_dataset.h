// A view of snapshots as a dataset. Plans refer to their views through it, it
// serves random access, and it is the source of a pipeline in stock's form.
#ifndef TFSNAP_KERNELS_DATASETS_READ_DATASET_H_
#define TFSNAP_KERNELS_DATASETS_READ_DATASET_H_

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/stream/open_view.h"
#include "kernels/datasets/program_dataset.h"
#include "kernels/migrations/old_reader.h"

namespace tfsnap {

class ReadDataset : public ProgramDataset {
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
  absl::Status Init(OpKernelContext*);

  // The dataset in a variant tensor, if it is one of these.
  static absl::StatusOr<const ReadDataset*> In(const Tensor& variant);

  const std::shared_ptr<const ViewSource>& source() const {
    return open_->source();
  }
  const OldReader& old() const { return old_; }

  // The elements at `indices`, stacked in that shape. Negative ones count from
  // the end.
  absl::Status Gather(const Tensor& indices,
                      tensorflow::CancellationManager* cancellation,
                      std::vector<Tensor>* out) const;

  int64_t CardinalityInternal(
      tensorflow::data::CardinalityOptions) const override;
  absl::Status MakeSplitProviders(
      std::vector<std::unique_ptr<SplitProvider>>* providers) const override;

 protected:
  absl::StatusOr<IteratorState> ReadState(IteratorContext* ctx,
                                          std::string_view text,
                                          RestorePolicy policy) const override {
    return old_.ReadState(ctx, program_, text, policy);
  }

 private:
  class Splits;

  std::shared_ptr<const OpenView> open_;
  OldReader old_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_DATASETS_READ_DATASET_H_
