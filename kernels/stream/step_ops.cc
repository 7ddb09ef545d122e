// The small ops that Python builds and checkpoints streams with.
#include "kernels/common/dataset_support.h"
#include "kernels/common/function_kernel.h"
#include "kernels/common/holder.h"
#include "kernels/format/mix_schedule.h"
#include "kernels/stream/step_state.h"

namespace tfsnap {
namespace {

absl::Status HoldStepState(OpKernelContext* ctx) {
  TFSNAP_ASSIGN(const std::string key, ScalarString(ctx->input(0), "key"));
  ctx->set_output(0, HolderOf(StepState::Of(key)));
  return absl::OkStatus();
}

absl::Status FindBookmark(OpKernelContext* ctx) {
  TFSNAP_ASSIGN(const std::string key, ScalarString(ctx->input(0), "history"));
  if (ctx->input(1).dims() != 0)
    return InvalidArgument("steps must be a scalar.");
  const std::shared_ptr<StepState> history = StepState::Of(key);
  std::lock_guard lock(history->mu);
  auto after =
      history->bookmarks.upper_bound(ctx->input(1).scalar<int64_t>()());
  ctx->set_output(
      0, Tensor(tstring(
             after == history->bookmarks.begin() ? "" : *(--after)->second)));
  return absl::OkStatus();
}

absl::Status MixTurns(OpKernelContext* ctx) {
  const auto given = ctx->input(0).flat<int64_t>();
  const std::vector<int64_t> quotas(given.data(), given.data() + given.size());
  if (!MixSchedule::Accepts(quotas) || ctx->input(1).dims() != 0) {
    return InvalidArgument("The quotas or the seed are malformed.");
  }
  const MixSchedule schedule(quotas, ctx->input(1).scalar<int64_t>()());
  std::vector<int64_t> turns(schedule.period());
  for (size_t i = 0; i < turns.size(); ++i) turns[i] = schedule.SourceAt(i);
  ctx->set_output(0, Int64Vector(turns));
  return absl::OkStatus();
}

REGISTER_KERNEL_BUILDER(Name("TfsnapHoldStep").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<HoldStepState>);
REGISTER_KERNEL_BUILDER(Name("TfsnapBookmark").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<FindBookmark>);
REGISTER_KERNEL_BUILDER(Name("TfsnapMixTurns").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<MixTurns>);

}  // namespace
}  // namespace tfsnap
