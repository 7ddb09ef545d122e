// The op that reads a view's elements by their indices.
#include "kernels/common/function_kernel.h"
#include "kernels/datasets/read_dataset.h"

namespace tfsnap {
namespace {

absl::Status Gather(OpKernelContext* ctx) {
  TFSNAP_ASSIGN(const ReadDataset* view, ReadDataset::In(ctx->input(0)));
  if (view->output_dtypes() != ctx->op_kernel().output_types()) {
    return InvalidArgument("output_types are not those of the view.");
  }
  std::vector<Tensor> element;
  TFSNAP_TRY(
      view->Gather(ctx->input(1), ctx->cancellation_manager(), &element));
  for (size_t i = 0; i < element.size(); ++i) ctx->set_output(i, element[i]);
  return absl::OkStatus();
}

REGISTER_KERNEL_BUILDER(Name("TfsnapGather").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<Gather>);

}  // namespace
}  // namespace tfsnap
