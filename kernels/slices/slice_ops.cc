#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/base/files.h"
#include "kernels/common/function_kernel.h"
#include "kernels/slices/appended_file.h"

namespace tfsnap {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::tstring;

absl::StatusOr<std::string> Filename(OpKernelContext* ctx) {
  if (ctx->input(0).NumElements() != 1)
    return InvalidArgument("`filename` must be one string.");
  const std::string_view path =
      absl::StripPrefix(ctx->input(0).flat<tstring>()(0), "file://");
  if (path.empty() || absl::StrContains(path, '\0')) {
    return InvalidArgument("`filename` is empty, or has a null byte.");
  }
  if (IsLocal(path)) return std::string(path);
  return absl::UnimplementedError(
      absl::StrCat("Cannot append to ", path,
                   ", since appends need a local file. Append and merge "
                   "locally, and then copy the checkpoint."));
}

absl::Status AppendSlices(OpKernelContext* ctx) {
  TFSNAP_ASSIGN(std::string path, Filename(ctx));
  const auto names = ctx->input(1).flat<tstring>(),
             specs = ctx->input(2).flat<tstring>();
  const int tensors = ctx->num_inputs() - 3;
  if (names.size() != tensors || specs.size() != tensors) {
    return InvalidArgument("Cannot append to ", path, ": there are ",
                           names.size(), " tensor_names, ", specs.size(),
                           " shapes_and_slices and ", tensors,
                           " tensors. Give one of each for each slice.");
  }
  // All this is done before the file is made or locked.
  std::vector<SliceValue> values;
  SliceSet own;
  for (int i = 0; i < tensors; ++i) {
    absl::StatusOr<SliceValue> value =
        EncodeSlice(names(i), specs(i), ctx->input(3 + i));
    const absl::Status status =
        value.ok() ? own.Check(value->entry) : value.status();
    if (!status.ok()) return InvalidArgument(path, ": ", status.message());
    own.Add(value->entry, 0);
    values.push_back(*std::move(value));
  }
  TFSNAP_ASSIGN(auto file, LockedFile::Open(path, /*create=*/true,
                                            ctx->cancellation_manager()));
  return Append(file.get(), values);
}

absl::Status MergeAppendedSlices(OpKernelContext* ctx) {
  TFSNAP_ASSIGN(std::string path, Filename(ctx));
  TFSNAP_ASSIGN(auto file, LockedFile::Open(path, /*create=*/false,
                                            ctx->cancellation_manager()));
  return Merge(file.get(), ctx->cancellation_manager());
}

REGISTER_KERNEL_BUILDER(Name("AppendSlices").Device(tensorflow::DEVICE_CPU),
                        FunctionKernel<AppendSlices>);
REGISTER_KERNEL_BUILDER(
    Name("MergeAppendedSlices").Device(tensorflow::DEVICE_CPU),
    FunctionKernel<MergeAppendedSlices>);

}  // namespace
}  // namespace tfsnap
