// The ops of a function's batched form. Graphs and SavedModels hold these names
// and attributes, so they only grow.
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace tfsnap {
namespace {

// Runs a stretch of ops once for each of `count` rows, by calling their
// kernels.
//
// Its *registers* are its arguments, and then the outputs of each node in turn.
// An *uneven* value is two tensors: the rows' values end to end, and a matrix
// with each row's shape. If those shapes are equal, the values may be stacked.
//
// kinds: for each argument, 0 if all rows have it in common, 1 if it is
// stacked,
//   and 2 if it is uneven.
// nodes: serialised NodeDefs. In place of a function's name they have its
// number
//   in `functions`, since a SavedModel renames functions.
// wires: the registers that are the nodes' inputs, end to end.
// returned, shapes: the registers that it gives, and one row's shape for each.
// It
//   is stacked if that shape is fully known, and uneven otherwise.
// threads: the most to use, or 0 for one on each core.
REGISTER_OP("TfsnapEachRow")
    .Input("count: int64")
    .Input("arguments: Tin")
    .Output("results: Tout")
    .Attr("Tin: list(type) >= 0")
    .Attr("Tout: list(type) >= 0")
    .Attr("kinds: list(int)")
    .Attr("nodes: list(string)")
    .Attr("functions: list(func) >= 0")
    .Attr("wires: list(int)")
    .Attr("returned: list(int)")
    .Attr("shapes: list(shape)")
    .Attr("threads: int")
    .SetShapeFn(tensorflow::shape_inference::UnknownShape);

// Applies steps to a picture in one pass; see core/images/pixel_pass.h. Each
// takes its arguments as the op that it stands for does, for a picture or for a
// batch of one:
//
//   crop                         begin, size
//   zeros, reflect, symmetric    paddings
//   flip_y, flip_x               whether to
//   resize                       size
//   add, subtract, multiply, divide, maximum, minimum
//                                one float, or one for each channel
REGISTER_OP("TfsnapPixels")
    .Input("image: T")
    .Input("arguments: Targuments")
    .Output("output: dtype")
    .Attr("T: {uint8, float}")
    .Attr("dtype: {uint8, float}")
    .Attr("Targuments: list(type) >= 0")
    .Attr("steps: list(string)")
    .SetShapeFn(tensorflow::shape_inference::UnknownShape);

// The height, width and components of a plain JPEG, and zeros for any other
// file; see core/images/jpeg_size.h.
REGISTER_OP("TfsnapJpegSize")
    .Input("contents: string")
    .Output("size: int32")
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext* c) {
      c->set_output(0, c->Vector(3));
      return absl::OkStatus();
    });

}  // namespace
}  // namespace tfsnap
