#include "kernels/common/dataset_support.h"
#include "kernels/format/random.h"

namespace tfsnap {

namespace {

class SeedOp : public tensorflow::OpKernel {
 public:
  explicit SeedOp(tensorflow::OpKernelConstruction* ctx) : OpKernel(ctx) {
    OP_REQUIRES_OK(ctx, ctx->GetAttr("salt", &salt_));
  }

  bool IsExpensive() override { return false; }

  void Compute(OpKernelContext* ctx) override {
    const Tensor& key = ctx->input(0);
    OP_REQUIRES(ctx, key.dims() == 1 && key.NumElements() >= 2,
                InvalidArgument("A key has at least two numbers."));
    Tensor* seed;
    OP_REQUIRES_OK(ctx, ctx->allocate_output(0, key.shape(), &seed));
    const auto from = key.vec<int64_t>();
    auto to = seed->vec<int64_t>();
    std::copy_n(from.data(), from.size(), to.data());
    to(0) = Hash(Hash(salt_, from(0)), from(1));
    to(1) = Hash(Hash(from(1), salt_), from(0));
  }

 private:
  int64_t salt_ = 0;
};

REGISTER_KERNEL_BUILDER(Name("TfsnapSeed").Device(tensorflow::DEVICE_CPU),
                        SeedOp);

}  // namespace

}  // namespace tfsnap
