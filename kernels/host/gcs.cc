#include "kernels/host/gcs.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "core/base/interrupts.h"
#include "core/base/timing.h"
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

// The client puts the text of an error where the data should go. If that does
// not fit, it reports an overflow, and neither a missing file nor a busy store.
constexpr size_t kRoomForAnError = 16 << 10;

// These members are protected, so a subclass has to name them.
struct GcsSubclass : tsl::GcsFileSystem {
  static constexpr auto kLoad = &GcsSubclass::LoadBufferFromGCS;
  static constexpr auto kParse = &GcsSubclass::ParseGcsPath;
  static constexpr auto kRetryConfig = &GcsSubclass::retry_config_;
};

tsl::GcsFileSystem* GcsOf(const std::string& path) {
  tsl::FileSystem* found = nullptr;
  tensorflow::Env::Default()->GetFileSystemForFile(path, &found).IgnoreError();
  auto* retrying = dynamic_cast<RetryingGcs*>(found);
  return retrying ? retrying->underlying() : nullptr;
}

// The pauses add up to minutes, so Ctrl-C or the end of the reader ends them.
absl::Status WithGcsRetries(tsl::GcsFileSystem* gcs, const std::string& path,
                            const std::function<absl::Status()>& request) {
  absl::Status interruption;
  const auto pause = [&](int64_t microseconds) {
    const absl::Time end = timing::Now() + absl::Microseconds(microseconds);
    interruption = WaitInSteps([&](auto step) {
      absl::SleepFor(std::min(absl::FromChrono(step), end - timing::Now()));
      return timing::Now() >= end;
    });
  };
  const absl::Status status = tsl::RetryingUtils::CallWithRetries(
      [&] { return interruption.ok() ? request() : interruption; }, pause,
      gcs->*GcsSubclass::kRetryConfig);
  if (!absl::IsAborted(status)) return status;
  return absl::UnavailableError(
      absl::StrCat(path, ": ", absl::StripSuffix(status.message(), "."),
                   ". Check the network, and try again."));
}

}  // namespace

std::optional<ReadAt> OpenUnbuffered(const std::string& path) {
  tsl::GcsFileSystem* const gcs = GcsOf(path);
  if (!gcs) return std::nullopt;
  return [gcs, path](int64_t offset, size_t size,
                     char* out) -> absl::StatusOr<size_t> {
    size_t got = 0;
    if (size == 0) return got;
    std::string roomy(size < kRoomForAnError ? kRoomForAnError : 0, '\0');
    TFSNAP_TRY(WithGcsRetries(gcs, path, [&] {
      return (gcs->*GcsSubclass::kLoad)(
          path, offset, std::max(size, roomy.size()),
          roomy.empty() ? out : roomy.data(), &got);
    }));
    return roomy.empty() ? got : roomy.copy(out, std::min(size, got));
  };
}

absl::Status CreateOnGcs(const std::string& path, std::string_view bytes) {
  constexpr int kPreconditionFailed = 412;
  tsl::GcsFileSystem* const gcs = GcsOf(path);
  if (!gcs) return absl::UnimplementedError(path + " is not on GCS.");
  std::string bucket, object;
  TFSNAP_TRY((gcs->*GcsSubclass::kParse)(path, /*empty_object_ok=*/false,
                                         &bucket, &object));
  return WithGcsRetries(gcs, path, [&]() -> absl::Status {
    std::unique_ptr<tsl::HttpRequest> request;
    TFSNAP_TRY(gcs->CreateHttpRequest(&request));
    request->SetUri(
        absl::StrCat("https://www.googleapis.com/upload/storage/v1/b/", bucket,
                     "/o?uploadType=media&ifGenerationMatch=0&name=",
                     request->EscapeString(object)));
    request->AddHeader("Content-Type", "application/octet-stream");
    // Or libcurl would send it in chunks, though the client gives its length.
    request->AddHeader("Transfer-Encoding", "");
    request->SetPostFromBuffer(bytes.data(), bytes.size());
    const auto timeouts = gcs->timeouts();
    request->SetTimeouts(timeouts.connect, timeouts.idle, timeouts.write);
    const absl::Status status = request->Send();
    if (request->GetResponseCode() == kPreconditionFailed)
      return absl::AlreadyExistsError(path);
    return absl::Status(status.code(),
                        absl::StrCat(status.message(), " in writing ", path));
  });
}

}  // namespace tfsnap

// For python/tfsnap/_fs/gcs.py. It returns the status code.
extern "C" int tfsnap_create_on_gcs(const char* path, const char* bytes,
                                    size_t size, char* message, size_t room) {
  const absl::Status status = tfsnap::CreateOnGcs(path, {bytes, size});
  std::snprintf(message, room, "%s", std::string(status.message()).c_str());
  return status.raw_code();
}
