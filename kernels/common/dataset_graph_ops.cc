// A dataset to a graph that Python can edit, and back. Unlike stock's pair of
// ops, these leave tensors and resources outside the graph, as placeholders: a
// pipeline of any size passes through without a copy.
#include <set>

#include "kernels/common/function_kernel.h"
#include "kernels/common/graph_instance.h"
#include "tensorflow/core/graph/graph_def_builder.h"

namespace tfsnap {
namespace {

class DatasetToGraphOp : public tensorflow::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(OpKernelContext* ctx) override {
    DatasetBase* dataset;
    OP_REQUIRES_OK(ctx, tensorflow::data::GetDatasetFromVariantTensor(
                            ctx->input(0), &dataset));
    Feeds feeds;
    SerializationContext::Params params(ctx);
    params.input_list = &feeds;
    params.is_graph_rewrite = true;
    params.external_state_policy =
        tensorflow::data::ExternalStatePolicy::POLICY_IGNORE;
    SerializationContext serialization(params);
    tensorflow::GraphDefBuilder builder;
    tensorflow::Node* output;
    OP_REQUIRES_OK(
        ctx, DatasetBase::DatasetGraphDefBuilder(&builder).AddInputDataset(
                 &serialization, dataset, &output));
    tensorflow::GraphDef graph;
    OP_REQUIRES_OK(ctx, builder.ToGraphDef(&graph));
    ctx->set_output(0, Tensor(tstring(graph.SerializeAsString())));
    ctx->set_output(1, Tensor(tstring(output->name())));

    // The caller learns the types from the graph, and then asks again.
    const std::map<std::string, Tensor> by_name(feeds.begin(), feeds.end());
    int next = 2;
    for (const auto& node : graph.node()) {
      const auto feed = by_name.find(node.name());
      if (feed == by_name.end() || next == ctx->num_outputs()) continue;
      OP_REQUIRES(ctx, feed->second.dtype() == ctx->expected_output_dtype(next),
                  InvalidArgument("Tcaptured does not match the dataset."));
      ctx->set_output(next++, feed->second);
    }
    OP_REQUIRES(ctx, next == ctx->num_outputs(),
                InvalidArgument("Tcaptured is longer than the dataset needs."));
  }
};

class DatasetFromGraphOp : public tensorflow::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(OpKernelContext* ctx) override { OP_REQUIRES_OK(ctx, Run(ctx)); }

 private:
  static absl::Status Run(OpKernelContext* ctx) {
    TFSNAP_ASSIGN(std::string encoded, ScalarString(ctx->input(0), "graph"));
    TFSNAP_ASSIGN(std::string output, ScalarString(ctx->input(1), "output"));
    tensorflow::GraphDef graph;
    if (!graph.ParseFromString(encoded)) {
      return InvalidArgument("The dataset's graph does not parse.");
    }
    Feeds feeds;
    int next = 2;
    for (const auto& node : graph.node()) {
      if (node.op() == "Placeholder" && next < ctx->num_inputs()) {
        feeds.emplace_back(node.name(), ctx->input(next++));
      }
    }
    TFSNAP_ASSIGN(auto instance,
                  GraphInstance::Create(graph, ctx->function_library()));
    TFSNAP_ASSIGN(Tensor dataset, instance->Build(output, feeds));
    ctx->set_output(0, dataset);
    return absl::OkStatus();
  }
};

absl::Status VariantTypes(OpKernelContext* ctx) {
  std::set<std::string> names;
  const auto variants = ctx->input(0).unaligned_flat<tensorflow::Variant>();
  for (int64_t i = 0; i < variants.size(); ++i) {
    names.insert(variants(i).TypeName());
  }
  return SetStringsOutput(ctx, {names.begin(), names.end()});
}

REGISTER_KERNEL_BUILDER(
    Name("TfsnapVariantTypes").Device(tensorflow::DEVICE_CPU),
    FunctionKernel<VariantTypes>);
REGISTER_KERNEL_BUILDER(
    Name("TfsnapDatasetToGraph").Device(tensorflow::DEVICE_CPU),
    DatasetToGraphOp);
REGISTER_KERNEL_BUILDER(
    Name("TfsnapDatasetFromGraph").Device(tensorflow::DEVICE_CPU),
    DatasetFromGraphOp);

}  // namespace
}  // namespace tfsnap
