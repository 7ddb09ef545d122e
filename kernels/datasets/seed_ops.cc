// The ops by which a function draws its random numbers from an element's key.
#include "core/order/random.h"
#include "kernels/common/dataset_support.h"
#include "tensorflow/core/framework/device_base.h"
#include "tensorflow/core/public/version.h"

namespace tfsnap {
namespace {

absl::StatusOr<SeedPair> SeedIn(const Tensor& tensor) {
  if (tensor.dims() != 1 || tensor.NumElements() < 2)
    return InvalidArgument("A seed has at least two numbers.");
  const auto numbers = tensor.vec<int64_t>();
  return SeedPair{uint64_t(numbers(0)), uint64_t(numbers(1))};
}

class SeedOp : public tensorflow::OpKernel {
 public:
  explicit SeedOp(OpKernelConstruction* ctx) : OpKernel(ctx) {
    OP_REQUIRES_OK(ctx, ctx->GetAttr("salt", &salt_));
  }

  bool IsExpensive() override { return false; }

  void Compute(OpKernelContext* ctx) override {
    const Tensor& given = ctx->input(0);
    const auto seed = SeedIn(given);
    OP_REQUIRES_OK(ctx, seed.status());
    Tensor* out;
    OP_REQUIRES_OK(ctx, ctx->allocate_output(0, given.shape(), &out));
    int64_t* const to = out->flat<int64_t>().data();
    std::copy_n(given.flat<int64_t>().data(), given.NumElements(), to);
    absl::c_copy(Salted(*seed, salt_), to);
  }

 private:
  int64_t salt_ = 0;
};

// A kernel takes its seeds when it is made, so this makes one for each call.
class SeededOp : public tensorflow::OpKernel {
 public:
  explicit SeededOp(OpKernelConstruction* ctx) : OpKernel(ctx) {
    std::string encoded;
    OP_REQUIRES_OK(ctx, ctx->GetAttr("node", &encoded));
    OP_REQUIRES(ctx, node_.ParseFromString(encoded),
                InvalidArgument("The random op does not parse."));
  }

  void Compute(OpKernelContext* ctx) override { OP_REQUIRES_OK(ctx, Run(ctx)); }

 private:
  absl::Status Run(OpKernelContext* ctx) const {
    TFSNAP_ASSIGN(const SeedPair seed, SeedIn(ctx->input(0)));
    tensorflow::NodeDef node = node_;
    (*node.mutable_attr())["seed"].set_i(seed[0]);
    (*node.mutable_attr())["seed2"].set_i(seed[1]);
    absl::Status status;
    const auto kernel = tensorflow::CreateOpKernel(
        tensorflow::DEVICE_CPU, ctx->device(), ctx->get_allocator({}), node,
        TF_GRAPH_DEF_VERSION, &status);
    TFSNAP_TRY(status);
    std::vector<Tensor> tensors;
    for (int i = 1; i < ctx->num_inputs(); ++i)
      tensors.push_back(ctx->input(i));
    if (kernel->output_types() != output_types() ||
        !absl::c_equal(kernel->input_types(),
                       absl::MakeConstSpan(input_types()).subspan(1)))
      return InvalidArgument("The random op has other inputs or outputs.");
    std::vector<tensorflow::TensorValue> inputs;
    for (Tensor& tensor : tensors) inputs.emplace_back(&tensor);
    const std::vector<tensorflow::AllocatorAttributes> attributes(
        num_outputs());
    OpKernelContext::Params params;
    params.device = ctx->device();
    params.op_kernel = kernel.get();
    params.inputs = inputs;
    params.output_attr_array = attributes.data();
    OpKernelContext inner(&params);
    kernel->Compute(&inner);
    TFSNAP_TRY(inner.status());
    for (int i = 0; i < num_outputs(); ++i)
      ctx->set_output(i, *inner.mutable_output(i));
    return absl::OkStatus();
  }

  tensorflow::NodeDef node_;
};

REGISTER_KERNEL_BUILDER(Name("TfsnapSeed").Device(tensorflow::DEVICE_CPU),
                        SeedOp);
REGISTER_KERNEL_BUILDER(Name("TfsnapSeeded").Device(tensorflow::DEVICE_CPU),
                        SeededOp);

}  // namespace
}  // namespace tfsnap
