// The ops by which python/tfsnap/_graph/paths.py ties a pipeline's relative
// paths to the caller's working folder.
#include <algorithm>
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/base/files.h"
#include "kernels/common/dataset_support.h"
#include "kernels/common/function_kernel.h"

namespace tfsnap {
namespace {

bool IsRelative(std::string_view path) {
  return !path.empty() && path[0] != '/' && IsLocal(path);
}

// With a slash at its end.
std::string FolderOf(OpKernelContext* ctx) {
  const std::string& folder = ctx->op_kernel().def().attr().at("folder").s();
  return absl::StrCat(absl::StripSuffix(folder, "/"), "/");
}

absl::Status ResolvePaths(OpKernelContext* ctx) {
  const std::string folder = FolderOf(ctx);
  const auto paths = ctx->input(0).flat<tstring>();
  Tensor* out;
  TFSNAP_TRY(ctx->allocate_output(0, ctx->input(0).shape(), &out));
  for (int64_t i = 0; i < paths.size(); ++i) {
    const std::string_view path = paths(i);
    out->flat<tstring>()(i) =
        absl::StrCat(IsRelative(path) ? folder : "", path);
  }
  return absl::OkStatus();
}

// The matches of a relative pattern, spelled as stock spells them: with a
// wildcard, behind the folders that the pattern starts with or behind "./".
absl::StatusOr<std::vector<std::string>> MatchIn(const std::string& folder,
                                                 const std::string& pattern) {
  const size_t wildcard = pattern.find_first_of("*?[\\");
  if (wildcard == std::string::npos) {
    const bool exists = Exists(folder + pattern).value_or(false);
    return std::vector<std::string>(exists, pattern);
  }
  const size_t slash = pattern.rfind('/', wildcard);
  const std::string base = pattern.substr(0, slash + 1);
  // Matching goes by listings, which have no entry for "." or "..".
  std::error_code missing;
  const std::string start =
      std::filesystem::canonical(folder + base, missing) / "";
  std::vector<std::string> found;
  if (missing) return found;
  const std::string escaped = absl::StrReplaceAll(
      start, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  TFSNAP_TRY(tensorflow::Env::Default()->GetMatchingPaths(
      escaped + pattern.substr(base.size()), &found));
  for (std::string& path : found) {
    path = absl::StrCat(base.empty() ? "./" : base,
                        absl::StripPrefix(path, start));
  }
  return found;
}

absl::Status MatchFiles(OpKernelContext* ctx) {
  std::vector<std::string> all;
  for (const std::string& pattern : Strings(ctx->input(0))) {
    std::vector<std::string> found;
    if (IsRelative(pattern)) {
      TFSNAP_ASSIGN(found, MatchIn(FolderOf(ctx), pattern));
    } else {
      TFSNAP_TRY(ctx->env()->GetMatchingPaths(pattern, &found));
    }
    all.insert(all.end(), found.begin(), found.end());
  }
  std::sort(all.begin(), all.end());
  return SetStringsOutput(ctx, all);
}

REGISTER_KERNEL_BUILDER(
    Name("TfsnapResolvePaths").Device(tensorflow::DEVICE_CPU),
    FunctionKernel<ResolvePaths>);
REGISTER_KERNEL_BUILDER(
    Name("TfsnapMatchingFiles").Device(tensorflow::DEVICE_CPU),
    FunctionKernel<MatchFiles>);

}  // namespace
}  // namespace tfsnap
