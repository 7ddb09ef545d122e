// Graphs and SavedModels hold these names and attributes, so they only grow.
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace tfsnap {
namespace {

// Runs a stream; kernels/stream/arguments.h describes `stages`.
//
// stock_dataset: the same pipeline in stock's ops. It gives the cardinality and
//   the options, and takes over under the tf.data service or from a checkpoint
//   that holds stock's buffers.
// step_keys: the keys of the shuffles and caches, whose state this keeps alive.
// epochs, start, steady, strict: as for TfsnapReadDataset.
// history: a key under which the first iterator keeps its bookmarks, or empty.
// tensors: what the stages refer to by number. With `hosts`, the last ones are
//   the output for a share that has no rows.
// hosts: the first share, how many are taken and how many there are; or empty.
// shares_rows: whether a share can be computed without the rest of its batch.
// batch_size: for TensorFlow to find; negative with drop_remainder, 0 if none.
// looks_ahead: whether functions may run before their element is asked for.
// in_order: whether elements must be computed one after another.
// repeatable: whether the functions that choose elements always choose the
// same.
// keyed: whether its functions draw their random numbers by keys, and have no
//   other state, though those of `stock_dataset` do.
// gives_keys: whether the outputs begin with a key, as in stages/keys.cc.
REGISTER_OP("TfsnapStreamDataset")
    .Input("stock_dataset: variant")
    .Input("stages: string")
    .Input("step_keys: string")
    .Input("epochs: string")
    .Input("history: string")
    .Input("start: string")
    .Input("tensors: Tlist")
    .Output("handle: variant")
    .Attr("Tlist: list(type) >= 1")
    .Attr("functions: list(func) >= 0")
    .Attr("hosts: list(int) = []")
    .Attr("shares_rows: bool = false")
    .Attr("batch_size: int = 0")
    .Attr("steady: bool = false")
    .Attr("strict: bool = true")
    .Attr("looks_ahead: bool = true")
    .Attr("in_order: bool = false")
    .Attr("repeatable: bool = true")
    .Attr("keyed: bool = false")
    .Attr("gives_keys: bool = false")
    .Attr("output_types: list(type) >= 1")
    .Attr("output_shapes: list(shape) >= 1")
    .SetDoNotOptimize()
    .SetTypeConstructor(tensorflow::full_type::VariadicTensorContainer(
        tensorflow::TFT_DATASET, "output_types"))
    .SetShapeFn(tensorflow::shape_inference::ScalarShape);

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

// A stream's latest bookmark with at most `steps` elements before it, or empty.
REGISTER_OP("TfsnapBookmark")
    .Input("history: string")
    .Input("steps: int64")
    .Output("bookmark: string")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::ScalarShape);

// A key whose first two numbers are a hash of those and of `salt`. A seed must
// give the same random numbers in every release, so the hash is fixed.
REGISTER_OP("TfsnapSeed")
    .Input("key: int64")
    .Output("output: int64")
    .Attr("salt: int")
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext* c) {
      c->set_output(0, c->input(0));
      return absl::OkStatus();
    });

// The elements of `input_dataset`, in memory that nothing else holds.
REGISTER_OP("TfsnapUnsharedDataset")
    .Input("input_dataset: variant")
    .Output("handle: variant")
    .Attr("output_types: list(type) >= 1")
    .Attr("output_shapes: list(shape) >= 1")
    .SetDoNotOptimize()
    .SetShapeFn(tensorflow::shape_inference::ScalarShape);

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
