// The small ops that Python builds plans with, and follows their runs by.
#include "core/order/mix_schedule.h"
#include "kernels/common/dataset_support.h"
#include "kernels/common/function_kernel.h"
#include "kernels/common/holder.h"
#include "kernels/datasets/program_dataset.h"

namespace tfsnap {
namespace {

absl::Status HoldStepState(OpKernelContext* ctx) {
  TFSNAP_ASSIGN(const std::string key, ScalarString(ctx->input(0), "key"));
  ctx->set_output(0, HolderOf(StepState::Of(key)));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Run>> RunOf(OpKernelContext* ctx) {
  TFSNAP_ASSIGN(const std::string key, ScalarString(ctx->input(0), "loop"));
  const std::shared_ptr<Loop> loop = Loop::Of(key);
  std::lock_guard lock(loop->mu);
  return loop->run.lock();
}

absl::Status State(OpKernelContext* ctx) {
  TFSNAP_ASSIGN(const auto run, RunOf(ctx));
  if (!run)
    return FailedPrecondition("The iterator has no state as plain data.");
  TFSNAP_ASSIGN(const IteratorState state, run->Save());
  ctx->set_output(0, Tensor(tstring(state.Encode())));
  return absl::OkStatus();
}

absl::Status TimesOfSteps(OpKernelContext* ctx) {
  TFSNAP_ASSIGN(const auto run, RunOf(ctx));
  if (!run) return FailedPrecondition("The iterator has ended.");
  const std::vector<std::string> setbacks = run->times().Setbacks();
  Tensor texts(tensorflow::DT_STRING, {static_cast<int64_t>(setbacks.size())});
  absl::c_copy(setbacks, texts.flat<tstring>().data());
  ctx->set_output(0, Int64Vector(run->times().Nanoseconds()));
  ctx->set_output(1, texts);
  return absl::OkStatus();
}

absl::Status Received(OpKernelContext* ctx) {
  TFSNAP_ASSIGN(const auto run, RunOf(ctx));
  if (ctx->input(1).dims() || ctx->input(2).dims())
    return InvalidArgument("Expected scalars.");
  return run ? run->Receive(ctx->input(1).scalar<int64_t>()(),
                            ctx->input(2).scalar<bool>()())
             : absl::OkStatus();
}

absl::Status Epoch(OpKernelContext* ctx) {
  TFSNAP_ASSIGN(const std::string key, ScalarString(ctx->input(0), "epochs"));
  if (ctx->input(1).dims()) return InvalidArgument("Expected a scalar.");
  const int64_t wanted = ctx->input(1).scalar<int64_t>()();
  const std::shared_ptr<StepState> step = StepState::Of(key);
  std::lock_guard lock(step->mu);
  int64_t& next = step->counts["/"].next;
  next = ctx->op_kernel().def().attr().at("reset").b() ? wanted
                                                       : std::max(next, wanted);
  ctx->set_output(0, Tensor(next));
  ctx->set_output(1, HolderOf(step));
  return absl::OkStatus();
}

absl::Status Time(OpKernelContext* ctx) {
  ctx->set_output(0, Tensor(ctx->env()->NowMicros() / 1e6));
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
REGISTER_KERNEL_BUILDER(Name("TfsnapState").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<State>);
REGISTER_KERNEL_BUILDER(Name("TfsnapStepTimes").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<TimesOfSteps>);
REGISTER_KERNEL_BUILDER(Name("TfsnapReceived").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<Received>);
REGISTER_KERNEL_BUILDER(Name("TfsnapEpoch").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<Epoch>);
REGISTER_KERNEL_BUILDER(Name("TfsnapTime").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<Time>);
REGISTER_KERNEL_BUILDER(Name("TfsnapMixTurns").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<MixTurns>);

}  // namespace
}  // namespace tfsnap
