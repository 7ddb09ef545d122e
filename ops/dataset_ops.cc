// Graphs and SavedModels hold these names and attributes, so they only grow.
#include "ops/twin.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tfsnap {
namespace {

using tensorflow::shape_inference::ScalarShape;
using tensorflow::shape_inference::UnknownShape;

// Reads a view; core/view/view.h describes `steps`.
//
// loads: for each path, a key under which datasets share the open snapshot.
// waits: for each path, whether to wait for it to begin.
// specs: for each path, an encoded spec whose structure it must have, or empty.
// epochs: a key under which datasets share the epoch counter.
// timeout: seconds without progress that end a wait; negative for no bound.
// empty_batch: a table of indices for each "select" step.
// splits_types: for each output, the type of its row splits if it is ragged,
//   -1 if it is sparse, and otherwise 0.
// start, steady, strict: only in the graphs of versions 1 and 2; see
//   kernels/migrations/old_reader.h.
const bool kRead = RegisterWithTwin("TfsnapRead", [](OpBuilder& op) {
  op.Input("paths: string")
      .Input("loads: string")
      .Input("waits: bool")
      .Input("specs: string")
      .Input("steps: string")
      .Input("epochs: string")
      .Input("timeout: double")
      .Input("start: string")
      .Input("empty_batch: Tlist")
      .Output("handle: variant")
      .Attr("Tlist: list(type) >= 0")
      .Attr("splits_types: list(int)")
      .Attr("steady: bool = false")
      .Attr("strict: bool = true")
      .Attr("output_types: list(type) >= 1")
      .Attr("output_shapes: list(shape) >= 1")
      .SetDoNotOptimize()
      .SetTypeConstructor(tensorflow::full_type::VariadicTensorContainer(
          tensorflow::TFT_DATASET, "output_types"))
      .SetShapeFn(ScalarShape);
});

// The elements of a TfsnapReadDataset at a scalar or a vector of indices.
REGISTER_OP("TfsnapGather")
    .Input("dataset: variant")
    .Input("indices: int64")
    .Output("components: output_types")
    .Attr("output_types: list(type) >= 1")
    .SetIsStateful()
    .SetShapeFn(UnknownShape);

// Where a TfsnapReadDataset is in memory; see
// kernels/datasets/direct_gather.cc.
REGISTER_OP("TfsnapAddress")
    .Input("dataset: variant")
    .Output("address: int64")
    .SetIsStateful()
    .SetShapeFn(ScalarShape);

// Raises the epoch counter with a key to `epoch`, or with `reset` sets it.
// The counter lives at least as long as `holder`.
REGISTER_OP("TfsnapEpoch")
    .Input("epochs: string")
    .Input("epoch: int64")
    .Output("current: int64")
    .Output("holder: variant")
    .Attr("reset: bool")
    .SetIsStateful()
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext* c) {
      c->set_output(1, c->Scalar());
      return ScalarShape(c);
    });

// Writes parts of a pipeline to `staging`, and yields vectors of receipts.
//
// graph: a GraphDef whose placeholders take `captured`, in order.
// job: comes back in each receipt.
// tasks: a row for each part; see core/write/receipts.h.
// nodes: the output, the source and the file list; see part_runner.h.
// folder: if set, a writer whose working folder is another fails.
// threads: the least and the most threads; between them, one for each core.
REGISTER_OP("TfsnapWriteDataset")
    .Input("graph: string")
    .Input("staging: string")
    .Input("job: int64")
    .Input("tasks: int64")
    .Input("nodes: string")
    .Input("threads: int64")
    .Input("captured: Tlist")
    .Output("handle: variant")
    .Attr("Tlist: list(type) >= 0")
    .Attr("compression: string")
    .Attr("reseed: bool")
    .Attr("folder: string = ''")
    .Attr("compares_values: bool = false")
    .Attr("max_errors: int = 0")
    .Attr("group: int = 0")
    .Attr("sample: int = 0")
    .Attr("output_types: list(type) >= 1")
    .Attr("output_shapes: list(shape) >= 1")
    .SetDoNotOptimize()
    .SetShapeFn(ScalarShape);

// Passes over the errors that a save may leave inputs out for.
REGISTER_OP("TfsnapSkipErrorsDataset")
    .Input("input_dataset: variant")
    .Output("handle: variant")
    .Attr("output_types: list(type) >= 1")
    .Attr("output_shapes: list(shape) >= 1")
    .SetDoNotOptimize()
    .SetShapeFn(ScalarShape);

// What a Python function makes of the portions that `input_dataset` numbers.
//
//   inputs     a hash of what the function is given
//   job        the pickled function and inputs as uint8; then the files that it
//              reads, and the first and last portion of each
//   token      a secret of the process that has made the dataset
//   code_hash  of the function's code and closure
//   seed       for Python's random generators, or 0 for any
//
// `num_processes` is the most helpers to run at once, or 0 for one on each
// core.
REGISTER_OP("TfsnapPythonDataset")
    .Input("input_dataset: variant")
    .Input("inputs: string")
    .Input("job: Tlist")
    .Output("handle: variant")
    .Attr("Tlist: list(type) >= 1")
    .Attr("token: string")
    .Attr("code_hash: string")
    .Attr("seed: int")
    .Attr("cardinality: int")
    .Attr("num_processes: int >= 0 = 0")
    .Attr("output_types: list(type) >= 1")
    .Attr("output_shapes: list(shape) >= 1")
    .SetDoNotOptimize()
    .SetShapeFn(ScalarShape);

// Joins the vectors of receipts that have come in since the last element.
REGISTER_OP("TfsnapGatherReceiptsDataset")
    .Input("receipts: variant")
    .Output("handle: variant")
    .Attr("output_types: list(type) >= 1")
    .Attr("output_shapes: list(shape) >= 1")
    .SetDoNotOptimize()
    .SetShapeFn(ScalarShape);

// A dataset's graph, its output node, and the values of its placeholders, of
// which as many are returned as Tcaptured has types.
REGISTER_OP("TfsnapDatasetToGraph")
    .Input("dataset: variant")
    .Output("graph: string")
    .Output("output: string")
    .Output("captured: Tcaptured")
    .Attr("Tcaptured: list(type) >= 0")
    .SetShapeFn(UnknownShape);

REGISTER_OP("TfsnapDatasetFromGraph")
    .Input("graph: string")
    .Input("output: string")
    .Input("captured: Tcaptured")
    .Output("dataset: variant")
    .Attr("Tcaptured: list(type) >= 0")
    .SetDoNotOptimize()
    .SetShapeFn(ScalarShape);

// The names of the types that a variant tensor holds, each once.
REGISTER_OP("TfsnapVariantTypes")
    .Input("variants: variant")
    .Output("types: string")
    .SetShapeFn(UnknownShape);

// A fingerprint of the elements of a variant tensor, and about their size.
REGISTER_OP("TfsnapDigest")
    .Input("variants: variant")
    .Output("fingerprint: int64")
    .Output("bytes: int64")
    .SetShapeFn(UnknownShape);

// Starts each relative path in `folder`.
REGISTER_OP("TfsnapResolvePaths")
    .Input("paths: string")
    .Output("output: string")
    .Attr("folder: string")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape);

// What MatchingFiles gives in a process whose working folder is `folder`.
REGISTER_OP("TfsnapMatchingFiles")
    .Input("pattern: string")
    .Output("filenames: string")
    .Attr("folder: string")
    .SetIsStateful()
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext* c) {
      c->set_output(0, c->Vector(c->UnknownDim()));
      return absl::OkStatus();
    });

// Seconds since 1970, for logs. Unlike Timestamp, it runs under op determinism.
REGISTER_OP("TfsnapTime")
    .Output("seconds: double")
    .SetIsStateful()
    .SetShapeFn(ScalarShape);

// Gives its input back. kernels/datasets/batch_size_mark.h says why it exists,
// and why its name lacks the prefix. It is in no stored graph.
REGISTER_OP("BatchDatasetV1001")
    .Input("input_dataset: variant")
    .Input("batch_size: int64")
    .Input("drop_remainder: bool")
    .Output("handle: variant")
    .Attr("output_types: list(type) >= 1")
    .Attr("output_shapes: list(shape) >= 1")
    .SetDoNotOptimize()
    .SetShapeFn(ScalarShape);

}  // namespace
}  // namespace tfsnap
