// A dataset that is fed into a pipeline's graph in place of one of its nodes,
// and whose elements come from C++ code.
#ifndef TFSNAP_KERNELS_WRITE_CALLBACK_DATASET_H_
#define TFSNAP_KERNELS_WRITE_CALLBACK_DATASET_H_

#include <functional>
#include <memory>

#include "kernels/common/dataset_support.h"

namespace tfsnap {

using Pull =
    std::function<absl::Status(IteratorContext*, std::vector<Tensor>*, bool*)>;
// Called for each new iterator.
using StartPull = std::function<absl::StatusOr<Pull>(IteratorContext*)>;

// The elements have the types and shapes of the dataset in `like`.
absl::StatusOr<Tensor> MakeCallbackDataset(const Tensor& like,
                                           bool same_cardinality,
                                           StartPull start);

absl::StatusOr<DatasetBase*> DatasetIn(const Tensor& variant);

absl::StatusOr<std::unique_ptr<IteratorBase>> Iterate(const Tensor& variant,
                                                      IteratorContext* ctx);

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_WRITE_CALLBACK_DATASET_H_
