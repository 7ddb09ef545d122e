#include "kernels/functions/stretch.h"

#include "absl/strings/numbers.h"
#include "absl/synchronization/notification.h"
#include "tensorflow/core/framework/function.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/node_properties.h"

namespace tfsnap {
namespace {

absl::Status MalformedStretch() {
  return InvalidArgument("The stretch of ops is malformed.");
}

absl::Status NameFunctions(
    const std::vector<tensorflow::NameAttrList>& functions,
    tensorflow::NodeDef* node) {
  std::vector<tensorflow::NameAttrList*> numbered;
  for (auto& [_, value] : *node->mutable_attr()) {
    if (value.has_func()) numbered.push_back(value.mutable_func());
    for (int i = 0; i < value.list().func_size(); ++i)
      numbered.push_back(value.mutable_list()->mutable_func(i));
  }
  for (tensorflow::NameAttrList* function : numbered) {
    size_t number;
    if (!absl::SimpleAtoi(function->name(), &number) ||
        number >= functions.size())
      return MalformedStretch();
    function->set_name(functions[number].name());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Stretch>> Stretch::Of(
    OpKernelConstruction* ctx, tensorflow::DataTypeVector arguments) {
  auto self = std::make_unique<Stretch>();
  self->types_ = std::move(arguments);
  std::vector<std::string> nodes;
  std::vector<tensorflow::NameAttrList> functions;
  std::vector<int> all_wires;
  TFSNAP_TRY(ctx->GetAttr("nodes", &nodes));
  TFSNAP_TRY(ctx->GetAttr("functions", &functions));
  TFSNAP_TRY(ctx->GetAttr("wires", &all_wires));
  TFSNAP_TRY(ctx->GetAttr("returned", &self->returned_));
  absl::Span<const int> wires = all_wires;
  for (const std::string& encoded : nodes) {
    tensorflow::NodeDef node;
    if (!node.ParseFromString(encoded)) return MalformedStretch();
    TFSNAP_TRY(NameFunctions(functions, &node));
    TFSNAP_TRY(self->AddStep(ctx, std::move(node), &wires));
  }
  std::vector<bool> is_read_later(self->types_.size());
  for (const size_t number : self->returned_) {
    if (number >= is_read_later.size()) return MalformedStretch();
    is_read_later[number] = true;
  }
  for (auto step = self->steps_.rbegin(); step != self->steps_.rend(); ++step) {
    for (auto wire = step->inputs.rbegin(); wire != step->inputs.rend();
         ++wire) {
      wire->is_last = !is_read_later[wire->from];
      is_read_later[wire->from] = true;
    }
  }
  return self;
}

absl::Status Stretch::AddStep(OpKernelConstruction* ctx,
                              tensorflow::NodeDef node,
                              absl::Span<const int>* wires) {
  tensorflow::FunctionLibraryRuntime* const runtime = ctx->function_library();
  if (!runtime) return MalformedStretch();
  std::shared_ptr<const tensorflow::NodeProperties> properties;
  TFSNAP_TRY(tensorflow::NodeProperties::CreateFromNodeDef(
      std::move(node), runtime->GetFunctionLibraryDefinition(), &properties));
  tensorflow::OpKernel* kernel;
  TFSNAP_TRY(tensorflow::CreateOpKernel(
      tensorflow::DEVICE_CPU, ctx->device(), ctx->device()->GetAllocator({}),
      runtime, ctx->resource_manager(), properties, ctx->graph_def_version(),
      &kernel));
  Step& step = steps_.emplace_back();
  step.kernel.reset(kernel);
  for (const tensorflow::DataType type : kernel->input_types()) {
    if (wires->empty() ||
        static_cast<size_t>(wires->front()) >= types_.size() ||
        types_[wires->front()] != type)
      return MalformedStretch();
    step.inputs.push_back({wires->front()});
    wires->remove_prefix(1);
  }
  step.first_output = types_.size();
  step.writes_in_place = kernel->type_string() == "TfsnapPixels";
  types_.insert(types_.end(), kernel->output_types().begin(),
                kernel->output_types().end());
  most_inputs_ = std::max<size_t>(most_inputs_, kernel->num_inputs());
  most_outputs_ = std::max<size_t>(most_outputs_, kernel->num_outputs());
  return absl::OkStatus();
}

bool Stretch::WritesInPlace(int number) const {
  return absl::c_any_of(steps_, [&](const Step& step) {
    return step.writes_in_place && step.first_output == number;
  });
}

Stretch::Frame::Frame(const Stretch& stretch, OpKernelContext* ctx)
    : registers(stretch.types_.size()),
      stretch_(stretch),
      inputs_(stretch.most_inputs_),
      attributes_(stretch.most_outputs_) {
  for (Tensor& input : inputs_) values_.emplace_back(&input);
  params_.step_id = ctx->step_id();
  params_.device = ctx->device();
  params_.resource_manager = ctx->resource_manager();
  params_.step_container = ctx->step_container();
  params_.cancellation_manager = ctx->cancellation_manager();
  params_.function_library = ctx->function_library();
  params_.session_config = ctx->session_config();
  params_.runner = &runner_;
  params_.run_all_kernels_inline = true;
  params_.output_attr_array = attributes_.data();
}

absl::Status Stretch::Frame::Run() {
  for (const Step& step : stretch_.steps_) {
    const size_t count = step.inputs.size();
    // A kernel writes over an input that nothing else holds.
    for (size_t i = 0; i < count; ++i) {
      Tensor& from = registers[step.inputs[i].from];
      step.inputs[i].is_last ? inputs_[i] = std::move(from) : inputs_[i] = from;
    }
    params_.op_kernel = step.kernel.get();
    params_.inputs = absl::MakeConstSpan(values_.data(), count);
    OpKernelContext ctx(&params_, step.kernel->num_outputs());
    Tensor* const outputs = registers.data() + step.first_output;
    if (step.writes_in_place && outputs->dims() == 3 &&
        absl::c_linear_search(stretch_.returned_, step.first_output))
      ctx.set_output(0, *outputs);
    if (tensorflow::AsyncOpKernel* const kernel = step.kernel->AsAsync()) {
      absl::Notification done;
      kernel->ComputeAsync(&ctx, [&] { done.Notify(); });
      done.WaitForNotification();
    } else {
      step.kernel->Compute(&ctx);
    }
    TFSNAP_TRY(ctx.status());
    for (int i = 0; i < ctx.num_outputs(); ++i) {
      Tensor* const output = ctx.mutable_output(i);
      if (!output) return MalformedStretch();
      outputs[i] = std::move(*output);
    }
    for (size_t i = 0; i < count; ++i) inputs_[i] = Tensor();
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
