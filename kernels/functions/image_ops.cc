// The kernels of TfsnapPixels and TfsnapJpegSize.
#include <map>

#include "core/images/jpeg_size.h"
#include "core/images/pixel_pass.h"
#include "kernels/common/dataset_support.h"
#include "kernels/common/function_kernel.h"
#include "kernels/host/tensors.h"

namespace tfsnap {
namespace {

using PixelStep = absl::Status (*)(const Tensor* const* arguments,
                                   PixelPass* pass);

absl::Status UnfitArgument() {
  return InvalidArgument("An argument does not fit one pass over the pixels.");
}

// It has `count` for a picture, and `leading` more for a batch of one.
absl::StatusOr<Dims> Integers(const Tensor& tensor, int count,
                              int leading = 0) {
  const int64_t size = tensor.NumElements();
  if (size != count && size != count + leading) return UnfitArgument();
  if (tensor.dtype() == tensorflow::DT_INT32) {
    const int32_t* const values = tensor.flat<int32_t>().data();
    return Dims(values, values + size);
  }
  if (tensor.dtype() != tensorflow::DT_INT64) return UnfitArgument();
  const int64_t* const values = tensor.flat<int64_t>().data();
  return Dims(values, values + size);
}

absl::Status CropStep(const Tensor* const* arguments, PixelPass* pass) {
  TFSNAP_ASSIGN(const Dims begin, Integers(*arguments[0], 3, 1));
  TFSNAP_ASSIGN(const Dims size, Integers(*arguments[1], 3, 1));
  const size_t y = begin.size() - 3;
  const auto keeps = [&](size_t axis, int64_t all) {
    return begin[axis] == 0 && (size[axis] == -1 || size[axis] == all);
  };
  if (size.size() != begin.size() || (y && !keeps(0, 1)) ||
      !keeps(y + 2, pass->shape()[2]))
    return UnfitArgument();
  TFSNAP_TRY(pass->Crop(PixelPass::kY, begin[y], size[y]));
  return pass->Crop(PixelPass::kX, begin[y + 1], size[y + 1]);
}

template <PixelPass::Padding kPadding>
absl::Status PadStep(const Tensor* const* arguments, PixelPass* pass) {
  TFSNAP_ASSIGN(const Dims sizes, Integers(*arguments[0], 6, 2));
  const size_t y = sizes.size() - 6;
  if ((y && (sizes[0] || sizes[1])) || sizes[y + 4] || sizes[y + 5])
    return UnfitArgument();
  TFSNAP_TRY(pass->Pad(PixelPass::kY, sizes[y], sizes[y + 1], kPadding));
  return pass->Pad(PixelPass::kX, sizes[y + 2], sizes[y + 3], kPadding);
}

template <PixelPass::Axis kAxis>
absl::Status FlipStep(const Tensor* const* arguments, PixelPass* pass) {
  const Tensor& flips = *arguments[0];
  if (flips.dtype() != tensorflow::DT_BOOL || flips.NumElements() != 1)
    return UnfitArgument();
  if (flips.flat<bool>()(0)) pass->Flip(kAxis);
  return absl::OkStatus();
}

absl::Status ResizeStep(const Tensor* const* arguments, PixelPass* pass) {
  TFSNAP_ASSIGN(const Dims size, Integers(*arguments[0], 2));
  return pass->Resize(size[0], size[1]);
}

template <PixelPass::Operation kOperation>
absl::Status ArithmeticStep(const Tensor* const* arguments, PixelPass* pass) {
  if (arguments[0]->dtype() != tensorflow::DT_FLOAT) return UnfitArgument();
  const auto operands = arguments[0]->flat<float>();
  return pass->Apply(kOperation,
                     {operands.data(), static_cast<size_t>(operands.size())});
}

class PixelsOp : public tensorflow::OpKernel {
 public:
  explicit PixelsOp(OpKernelConstruction* ctx) : OpKernel(ctx) {
    using Operation = PixelPass::Operation;
    using Padding = PixelPass::Padding;
    static const auto& kSteps = *new std::map<std::string, PixelStep>{
        {"crop", CropStep},
        {"zeros", PadStep<Padding::kZeros>},
        {"reflect", PadStep<Padding::kReflect>},
        {"symmetric", PadStep<Padding::kSymmetric>},
        {"flip_y", FlipStep<PixelPass::kY>},
        {"flip_x", FlipStep<PixelPass::kX>},
        {"resize", ResizeStep},
        {"add", ArithmeticStep<Operation::kAdd>},
        {"subtract", ArithmeticStep<Operation::kSubtract>},
        {"multiply", ArithmeticStep<Operation::kMultiply>},
        {"divide", ArithmeticStep<Operation::kDivide>},
        {"maximum", ArithmeticStep<Operation::kMaximum>},
        {"minimum", ArithmeticStep<Operation::kMinimum>}};
    std::vector<std::string> names;
    OP_REQUIRES_OK(ctx, ctx->GetAttr("steps", &names));
    int inputs = 1;
    for (const std::string& name : names) {
      OP_REQUIRES(ctx, kSteps.count(name),
                  InvalidArgument("The step ", name, " is unknown."));
      steps_.emplace_back(kSteps.at(name), inputs);
      inputs += name == "crop" ? 2 : 1;
    }
    OP_REQUIRES(ctx, inputs == num_inputs(), UnfitArgument());
  }

  void Compute(OpKernelContext* ctx) override { OP_REQUIRES_OK(ctx, Run(ctx)); }

 private:
  absl::Status Run(OpKernelContext* ctx) const {
    absl::InlinedVector<const Tensor*, 16> inputs;
    for (int i = 0; i < num_inputs(); ++i) inputs.push_back(&ctx->input(i));
    TFSNAP_ASSIGN(PixelPass pass, PixelPass::Of(ViewOf(*inputs[0])));
    for (const auto& [step, first] : steps_)
      TFSNAP_TRY(step(&inputs[first], &pass));
    tensorflow::TensorShape shape;
    TFSNAP_TRY(tensorflow::TensorShape::BuildTensorShape(pass.shape(), &shape));
    // TfsnapEachRow offers the row's place in its batch.
    Tensor* out = ctx->mutable_output(0);
    if (!out) TFSNAP_TRY(ctx->allocate_output(0, shape, &out));
    if (out->shape() != shape)
      return InvalidArgument("The picture has another shape than its batch.");
    pass.Write(AsDType(out->dtype()), static_cast<char*>(out->data()));
    return absl::OkStatus();
  }

  std::vector<std::pair<PixelStep, int>> steps_;  // Each with its first input.
};

absl::Status JpegSizeOf(OpKernelContext* ctx) {
  if (ctx->input(0).dims()) return InvalidArgument("Expected a scalar.");
  const JpegSize size =
      SizeOfPlainJpeg(ctx->input(0).scalar<tstring>()()).value_or(JpegSize{});
  Tensor* out;
  TFSNAP_TRY(ctx->allocate_output(0, {3}, &out));
  out->vec<int32_t>().setValues({size.height, size.width, size.components});
  return absl::OkStatus();
}

REGISTER_KERNEL_BUILDER(Name("TfsnapPixels").Device(tensorflow::DEVICE_CPU),
                        PixelsOp);
REGISTER_KERNEL_BUILDER(Name("TfsnapJpegSize").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<JpegSizeOf>);

}  // namespace

}  // namespace tfsnap
