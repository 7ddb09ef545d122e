// The base of the datasets whose iterators each have a Run of one program.
#ifndef TFSNAP_KERNELS_DATASETS_PROGRAM_DATASET_H_
#define TFSNAP_KERNELS_DATASETS_PROGRAM_DATASET_H_

#include <memory>
#include <string>
#include <vector>

#include "kernels/common/dataset_support.h"
#include "kernels/datasets/graph_functions.h"

namespace tfsnap {

// How Python reaches the run of its iterator, by a key.
struct Loop {
  static std::shared_ptr<Loop> Of(const std::string& key) {
    return SharedByKey<Loop>(key);
  }

  BriefMutex mu;
  std::weak_ptr<Run> run;  // The latest.
};

class ProgramDataset : public SerializableDataset {
 public:
  using SerializableDataset::SerializableDataset;

  absl::Status InputDatasets(
      std::vector<const DatasetBase*>* all) const override;
  absl::Status CheckExternalState() const override;

 protected:
  // Takes the attribute "functions", with their definitions.
  absl::Status AddFunctions(OpKernelContext* ctx);
  // Takes the list input from `first` on as the program's tensors.
  void AddTensors(size_t first = 0);
  absl::StatusOr<DatasetBase*> DatasetIn(const Tensor& variant) const;

  virtual absl::StatusOr<IteratorState> ReadState(IteratorContext* ctx,
                                                  std::string_view text,
                                                  RestorePolicy policy) const;

  std::unique_ptr<IteratorBase> MakeIteratorInternal(
      const std::string& prefix) const override;
  absl::Status AsGraphDefInternal(SerializationContext* ctx,
                                  DatasetGraphDefBuilder* graph,
                                  tensorflow::Node** output) const override;

  const std::shared_ptr<GraphProgram> program_ =
      std::make_shared<GraphProgram>();
  std::string name_ = "::TfsnapStream";  // In the keys of a checkpoint.
  std::shared_ptr<Loop> loop_;
  std::string start_;  // The state to start from, if any.
  RestorePolicy start_policy_ = RestorePolicy::kBatches;
  RestorePolicy restore_policy_ = RestorePolicy::kExact;
  std::string unsaved_;     // The functions whose state no checkpoint holds.
  int64_t batch_size_ = 0;  // For batch_size_mark.h.
  bool drop_remainder_ = false;
  // The same pipeline in stock's ops, which can take the splits of a service.
  DatasetBase* export_ = nullptr;
  // Other forms of it. The first that can takes over from a checkpoint that
  // does not fit the program.
  std::vector<DatasetBase*> other_forms_;

 private:
  class Iterator;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_DATASETS_PROGRAM_DATASET_H_
