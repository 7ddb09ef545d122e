// Graphs and SavedModels hold these names and attributes, so they only grow.
#include "ops/twin.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace tfsnap {
namespace {

// Runs a compiled plan. The inputs and attributes that are not listed here are
// the members of core/stream/program.h.
//
// slots, keys: as core/stream/passes.h describes them.
// loop: a key under which TfsnapState finds the latest iterator, or empty.
// start: the state to start from, or empty.
// options: a serialised tf.data.Options.
// tensors: `forms` datasets, and then what the stages refer to by number. Those
//   are other forms of the pipeline, for checkpoints that do not fit this one.
//   If it is `exported`, the first is instead the same pipeline in stock's ops.
// shared: whether the slots have the seeds on which all hosts agree.
// unsaved: the error for a checkpoint, if a function has state of its own.
// batch_size, drop_remainder: for TensorFlow to find. The size is 0 if unknown.
// start_policy: a RestorePolicy of core/view/checkpoint.h, for `start`.
// strict: false if a checkpoint's restore may accept changes.
void DefinePlan(OpBuilder& op) {
  op.Input("stages: string")
      .Input("slots: string")
      .Input("keys: string")
      .Input("audience: string")
      .Input("least_epoch: int64")
      .Input("loop: string")
      .Input("start: string")
      .Input("cardinality: int64")
      .Input("options: string")
      .Input("tensors: Tlist")
      .Output("handle: variant")
      .Attr("Tlist: list(type) >= 1")
      .Attr("functions: list(func) >= 0")
      .Attr("places: list(string) = []")
      .Attr("labels: list(string) = []")
      .Attr("is_timed: bool = false")
      .Attr("forms: int >= 0 = 0")
      .Attr("exported: bool = false")
      .Attr("shared: bool = false")
      .Attr("has_looks: bool = false")
      .Attr("counts_after: int = 2")
      .Attr("end_counts: bool = true")
      .Attr("reports_back: bool = false")
      .Attr("ahead: int = -1")
      .Attr("block: int = 0")
      .Attr("threads: int = 0")
      .Attr("in_order: bool = false")
      .Attr("together: bool = false")
      .Attr("repeatable: bool = true")
      .Attr("unsaved: string = ''")
      .Attr("batch_size: int = 0")
      .Attr("drop_remainder: bool = false")
      .Attr("start_policy: int = 0")
      .Attr("strict: bool = true")
      .Attr("output_types: list(type) >= 1")
      .Attr("output_shapes: list(shape) >= 1")
      .SetDoNotOptimize()
      .SetTypeConstructor(tensorflow::full_type::VariadicTensorContainer(
          tensorflow::TFT_DATASET, "output_types"))
      .SetShapeFn(tensorflow::shape_inference::ScalarShape);
}
const bool kPlan = RegisterWithTwin("TfsnapPlan", DefinePlan);

// The same, for a plan that is compiled as an earlier release would have. It
// also restores that release's states.
const bool kOldPlan = [] {
  OpBuilder op("TfsnapOldPlanDataset");
  DefinePlan(op);
  op();
  return true;
}();

// The state of the loop with a key.
REGISTER_OP("TfsnapState")
    .Input("loop: string")
    .Output("state: string")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::ScalarShape);

// How long each stage of the loop with a key has worked, if it `is_timed`.
REGISTER_OP("TfsnapStepTimes")
    .Input("loop: string")
    .Output("nanoseconds: int64")
    .Output("setbacks: string")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::UnknownShape);

// Says how many elements a loop that reports back has had from its iterator.
REGISTER_OP("TfsnapReceived")
    .Input("loop: string")
    .Input("count: int64")
    .Input("ended: bool")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::NoOutputs);

// Runs stages that call no function on the elements of `input_dataset`.
REGISTER_OP("TfsnapStagesDataset")
    .Input("input_dataset: variant")
    .Input("stages: string")
    .Input("tensors: Tlist")
    .Output("handle: variant")
    .Attr("Tlist: list(type) >= 0")
    .Attr("output_types: list(type) >= 1")
    .Attr("output_shapes: list(shape) >= 1")
    .SetDoNotOptimize()
    .SetShapeFn(tensorflow::shape_inference::ScalarShape);

// The state of the step with a key lives at least as long as `holder`.
REGISTER_OP("TfsnapHoldStep")
    .Input("key: string")
    .Output("holder: variant")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::ScalarShape);

// A seed whose first two numbers are a hash of the key's and of `salt`. States
// rely on the random numbers that follow, so the hash is fixed.
REGISTER_OP("TfsnapSeed")
    .Input("key: int64")
    .Output("output: int64")
    .Attr("salt: int")
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext* c) {
      c->set_output(0, c->input(0));
      return absl::OkStatus();
    });

// Runs a random op that has no stateless twin, with the two numbers of `seed`
// as its seeds. `node` is that op's serialised NodeDef.
REGISTER_OP("TfsnapSeeded")
    .Input("seed: int64")
    .Input("inputs: Tin")
    .Output("outputs: Tout")
    .Attr("node: string")
    .Attr("Tin: list(type) >= 0")
    .Attr("Tout: list(type) >= 1")
    .SetShapeFn(tensorflow::shape_inference::UnknownShape);

// The elements of `input_dataset`, in memory that nothing else holds.
const bool kUnshared = RegisterWithTwin("TfsnapUnshared", [](OpBuilder& op) {
  op.Input("input_dataset: variant")
      .Output("handle: variant")
      .Attr("output_types: list(type) >= 1")
      .Attr("output_shapes: list(shape) >= 1")
      .SetDoNotOptimize()
      .SetShapeFn(tensorflow::shape_inference::ScalarShape);
});

// Whose turn it is at each position in one period of a mix.
REGISTER_OP("TfsnapMixTurns")
    .Input("quotas: int64")
    .Input("seed: int64")
    .Output("turns: int64")
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext* c) {
      c->set_output(0, c->Vector(c->UnknownDim()));
      return absl::OkStatus();
    });

}  // namespace
}  // namespace tfsnap
