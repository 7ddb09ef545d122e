// Stock can fingerprint or measure a ragged source only as a serialised graph,
// and making that takes several times as long as saving its rows.
#include "core/write/rows_in_memory.h"
#include "kernels/common/dataset_support.h"
#include "kernels/common/function_kernel.h"

namespace tfsnap {
namespace {

absl::Status Digest(OpKernelContext* ctx) {
  const int64_t count = ctx->input(0).NumElements();
  Array flat = ViewOf(ctx->input(0));
  flat.shape = {count};
  RowsInMemory rows({{flat}});
  EncodedElement encoded;
  uint64_t hash = 0;
  int64_t bytes = 0;
  for (int64_t row = 0; row < count; ++row) {
    TFSNAP_TRY(rows.Encode(row, &encoded));
    hash = encoded.ExtendHash(hash);
    bytes += encoded.bytes().size();
  }
  ctx->set_output(0, Tensor(static_cast<int64_t>(hash)));
  ctx->set_output(1, Tensor(bytes));
  return absl::OkStatus();
}

REGISTER_KERNEL_BUILDER(Name("TfsnapDigest").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<Digest>);

}  // namespace
}  // namespace tfsnap
