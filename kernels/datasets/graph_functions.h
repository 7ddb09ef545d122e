// Runs a program whose functions are TensorFlow's.
#ifndef TFSNAP_KERNELS_DATASETS_GRAPH_FUNCTIONS_H_
#define TFSNAP_KERNELS_DATASETS_GRAPH_FUNCTIONS_H_

#include <memory>
#include <vector>

#include "core/stream/run.h"
#include "tensorflow/core/framework/dataset.h"
#include "tensorflow/core/framework/function.h"

namespace tfsnap {

struct GraphProgram : Program {
  std::vector<tensorflow::NameAttrList> functions;
  tensorflow::FunctionLibraryDefinition library{
      tensorflow::OpRegistry::Global()};
};

// `ctx` is used only during the call.
absl::StatusOr<std::shared_ptr<Run>> CreateRun(
    tensorflow::data::IteratorContext* ctx,
    std::shared_ptr<const GraphProgram> program);

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_DATASETS_GRAPH_FUNCTIONS_H_
