#include "kernels/common/unbuffered_gcs.h"

#include "tensorflow/core/platform/env.h"

#if __has_include("xla/tsl/platform/cloud/gcs_file_system.h")
#include "xla/tsl/platform/cloud/gcs_file_system.h"
#else
#include "tsl/platform/cloud/gcs_file_system.h"
#endif

namespace tfsnap {
namespace {

using RetryingGcs = tsl::RetryingFileSystem<tsl::GcsFileSystem>;
static_assert(std::is_base_of_v<RetryingGcs, tsl::RetryingGcsFileSystem>);

// The method that fills the buffer is protected, so a subclass has to name it.
struct GcsSubclass : tsl::GcsFileSystem {
  static constexpr auto kLoad = &GcsSubclass::LoadBufferFromGCS;
};

}  // namespace

std::optional<ReadAt> OpenUnbuffered(const std::string& path) {
  tsl::FileSystem* found = nullptr;
  tensorflow::Env::Default()->GetFileSystemForFile(path, &found).IgnoreError();
  auto* retrying = dynamic_cast<RetryingGcs*>(found);
  if (!retrying) return std::nullopt;
  return [gcs = retrying->underlying(), path](
             int64_t offset, size_t size, char* out) -> absl::StatusOr<size_t> {
    size_t got = 0;
    if (size == 0) return got;
    TFSNAP_TRY(tsl::RetryingUtils::CallWithRetries(
        [&] {
          return (gcs->*GcsSubclass::kLoad)(path, offset, size, out, &got);
        },
        tsl::RetryConfig()));
    return got;
  };
}

}  // namespace tfsnap
