#include "kernels/datasets/graph_functions.h"

#include <atomic>
#include <condition_variable>

#include "core/base/host_limits.h"
#include "kernels/host/tensors.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/function_handle_cache.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/platform/random.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tfsnap {

namespace {

using tensorflow::FunctionLibraryRuntime;
using tensorflow::Tensor;

class CallFrame : public tensorflow::CallFrameInterface {
 public:
  CallFrame(const std::vector<Tensor>& arguments,
            const std::vector<Tensor>& captured, std::vector<Tensor>* results)
      : arguments_(arguments), captured_(captured), results_(*results) {}

  size_t num_args() const override {
    return arguments_.size() + captured_.size();
  }
  size_t num_retvals() const override { return results_.size(); }
  absl::Status GetArg(int i, const Tensor** tensor) override {
    if (i < 0 || i >= num_args())
      return InvalidArgument("A function has too few inputs.");
    *tensor = i < arguments_.size() ? &arguments_[i]
                                    : &captured_[i - arguments_.size()];
    return absl::OkStatus();
  }
  absl::Status SetRetval(int i, const Tensor& tensor) override {
    if (i < 0 || i >= num_retvals())
      return InvalidArgument("A function has too many results.");
    results_[i] = tensor;
    return absl::OkStatus();
  }

 private:
  const std::vector<Tensor>& arguments_;
  const std::vector<Tensor>& captured_;
  std::vector<Tensor>& results_;
};

// TensorFlow's default size of a pool ignores a container's quota. Any other
// size is the user's choice, and stays.
int UsableThreads(int pool_size) {
  return pool_size == SchedulableCores() ? UsableCores() : pool_size;
}

struct Instance {
  FunctionLibraryRuntime::Handle handle;
  std::vector<Tensor> captured;
  tensorflow::DataTypeVector argument_types;  // Without the captured ones.
  int results;
  // Whether its ops stay on the calling thread, since calls run side by side.
  bool on_one_thread;
};

class GraphFunctions : public Functions {
 public:
  // `ctx` is used only until the stream is built. `program` must outlive this.
  GraphFunctions(tensorflow::data::IteratorContext* ctx,
                 const GraphProgram& program)
      : Functions(program.functions.size(),
                  std::max({UsableThreads(ctx->runner_threadpool_size()),
                            program.threads, 1})),
        ctx_(ctx),
        runtime_(ctx->flr()),
        library_(&program.library),
        names_(program.functions),
        runner_(*ctx->runner()),
        for_inner_(ctx) {
    // Inner datasets are no part of the outer one's model, splits or
    // checkpoint.
    for_inner_.cancellation_manager = &cancellation_;
    for_inner_.model = nullptr;
    for_inner_.split_providers.clear();
    for_inner_.symbolic_checkpoint = for_inner_.is_restoring = false;
    for_inner_.index_mapper = nullptr;
    for_inner_.restored_element_count.reset();
  }

  absl::StatusOr<Iterator> Iterate(const Array& variant) override {
    struct Inner {
      tensorflow::data::IteratorContext ctx;
      std::unique_ptr<tensorflow::data::IteratorBase> iterator;
    };
    const Tensor tensor = AsTensor(variant);
    tensorflow::data::DatasetBase* dataset;
    TFSNAP_TRY(tensorflow::data::GetDatasetFromVariantTensor(tensor, &dataset));
    const std::shared_ptr<Inner> inner(
        new Inner{tensorflow::data::IteratorContext(for_inner_), nullptr});
    TFSNAP_TRY(
        dataset->MakeIterator(&inner->ctx, nullptr, "Inner", &inner->iterator));
    return [inner]() -> absl::StatusOr<Arrays> {
      const tensorflow::ScopedPerThreadMaxParallelism one_thread(1);
      std::vector<Tensor> element;
      bool end = false;
      TFSNAP_TRY(inner->iterator->GetNext(&inner->ctx, &element, &end));
      return end ? Arrays() : AsArrays(std::move(element));
    };
  }

  ~GraphFunctions() override {
    for (const auto handle : own_handles_)
      runtime_->ReleaseHandle(handle).IgnoreError();
  }

  void Cancel() override { cancellation_.StartCancel(); }

  absl::Status Run(const Instance& function,
                   const std::vector<Tensor>& arguments,
                   std::vector<Tensor>* results);

 private:
  absl::StatusOr<std::shared_ptr<Function>> Instantiate(
      int number, Arrays captured, bool side_by_side) override;

  tensorflow::data::IteratorContext* const ctx_;
  FunctionLibraryRuntime* const runtime_;
  const tensorflow::FunctionLibraryDefinition* const library_;
  const std::vector<tensorflow::NameAttrList>& names_;
  std::function<void(std::function<void()>)> runner_;
  tensorflow::data::IteratorContext::Params for_inner_;
  std::function<void(std::function<void()>)> inline_runner_ =
      [](const auto& run) { run(); };
  std::vector<FunctionLibraryRuntime::Handle> own_handles_;
  tensorflow::CancellationManager cancellation_;
};

class GraphFunction : public Function {
 public:
  GraphFunction(GraphFunctions* functions, Instance instance)
      : Function(instance.argument_types.size(), instance.results),
        functions_(*functions),
        instance_(std::move(instance)) {}

  void Run(absl::Span<Call> calls) override {
    for (Call& call : calls)
      call.status = RunOne(call.arguments, &call.results);
  }

 private:
  absl::Status RunOne(const Arrays& given, Arrays* out) {
    std::vector<Tensor> tensors, computed;
    tensors.reserve(given.size());
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i].dtype == DType::kInvalid) {
        tensors.emplace_back(instance_.argument_types[i]);
      } else if (given[i].is_whole) {
        tensors.push_back(AsTensor(given[i]));
      } else {
        TFSNAP_ASSIGN(const Array whole, given[i].Whole());
        tensors.push_back(AsTensor(whole));
      }
    }
    TFSNAP_TRY(functions_.Run(instance_, tensors, &computed));
    *out = AsArrays(std::move(computed));
    return absl::OkStatus();
  }

  GraphFunctions& functions_;
  const Instance instance_;
};

absl::StatusOr<std::shared_ptr<Function>> GraphFunctions::Instantiate(
    int number, Arrays captured, bool side_by_side) {
  const tensorflow::NameAttrList& name = names_[number];
  const tensorflow::OpDef& signature = library_->Find(name.name())->signature();
  const int arguments =
      signature.input_arg_size() - static_cast<int>(captured.size());
  if (arguments < 0) return InvalidArgument("A function has too many inputs.");
  Instance function{0, {}, {}, signature.output_arg_size(), side_by_side};
  AppendTensors(captured, &function.captured);

  FunctionLibraryRuntime::InstantiateOptions options;
  const std::string& device = runtime_->device()->name();
  options.lib_def = library_;
  options.target = device;
  options.is_multi_device_function = true;  // A variable may be on a GPU.
  options.default_device_to_target = true;
  options.create_kernels_eagerly = true;
  // Most functions can then run on the calling thread, with no executor.
  options.allow_small_function_optimizations = true;
  if (runtime_->config_proto())
    options.config_proto = *runtime_->config_proto();
  // A call that is left costs an executor, which a SavedModel's runtime lacks.
  options.config_proto.mutable_graph_options()
      ->mutable_optimizer_options()
      ->set_do_function_inlining(true);
  options.output_devices.assign(function.results, device);
  options.input_devices.assign(signature.input_arg_size(), device);
  for (int i = 0; i < signature.input_arg_size(); ++i) {
    if (i < arguments) {
      function.argument_types.push_back(signature.input_arg(i).type());
    } else if (const Tensor& tensor = function.captured[i - arguments];
               tensor.dtype() == tensorflow::DT_RESOURCE &&
               tensor.NumElements()) {
      const auto& resource = tensor.flat<tensorflow::ResourceHandle>()(0);
      options.input_devices[i] = resource.device();
      if (!resource.dtypes_and_shapes().empty()) {
        options.input_resource_dtypes_and_shapes[i] =
            resource.dtypes_and_shapes()[0];
      }
    }
  }
  // The cache decides how long a seeded op goes on before it starts again.
  const tensorflow::AttrSlice attrs(&name.attr());
  absl::Status status;
  if (auto* cache = ctx_->function_handle_cache()) {
    status = cache->Instantiate(name.name(), attrs, options, &function.handle);
  } else {
    options.state_handle = absl::StrCat(tensorflow::random::New64());
    status =
        runtime_->Instantiate(name.name(), attrs, options, &function.handle);
    if (status.ok()) own_handles_.push_back(function.handle);
  }
  TFSNAP_TRY(status);
  return std::make_shared<GraphFunction>(this, std::move(function));
}

absl::Status GraphFunctions::Run(const Instance& function,
                                 const std::vector<Tensor>& arguments,
                                 std::vector<Tensor>* results) {
  if (cancellation_.IsCancelled())
    return absl::CancelledError("The iterator was dropped.");
  FunctionLibraryRuntime::Options options;
  tensorflow::ScopedStepContainer step(
      options.step_id, [this](const std::string& name) {
        runtime_->device()->resource_manager()->Cleanup(name).IgnoreError();
      });
  // A failing call cancels its manager, which must not reach the other calls.
  tensorflow::CancellationManager cancellation(&cancellation_);
  options.step_container = &step;
  options.cancellation_manager = &cancellation;
  options.runner = function.on_one_thread ? &inline_runner_ : &runner_;
  options.run_all_kernels_inline = function.on_one_thread;
  // As in tf.data: calls run side by side, so each op keeps to its thread.
  const tensorflow::ScopedPerThreadMaxParallelism one_thread(1);
  results->assign(function.results, Tensor());
  CallFrame frame(arguments, function.captured, results);
  const absl::Status status =
      runtime_->RunSync(std::move(options), function.handle, &frame);
  if (!absl::IsOutOfRange(status)) return status;
  // It would be taken for the end of the data.
  return InvalidArgument("Function invocation produced OutOfRangeError: ",
                         status.message());
}

}  // namespace

absl::StatusOr<std::shared_ptr<Run>> CreateRun(
    tensorflow::data::IteratorContext* ctx,
    std::shared_ptr<const GraphProgram> program) {
  auto functions = std::make_unique<GraphFunctions>(ctx, *program);
  return Run::Create(std::move(program), std::move(functions),
                     ctx->runner_threadpool_size());
}

}  // namespace tfsnap
