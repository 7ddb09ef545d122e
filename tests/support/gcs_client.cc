// TensorFlow's own GCS client under a scheme of the test's. Only the host of
// each request is replaced, by one on loopback, and no credentials are looked
// for.
#include "absl/strings/str_cat.h"
#include "tensorflow/core/platform/env.h"
#include "xla/tsl/platform/cloud/curl_http_request.h"
#include "xla/tsl/platform/cloud/gcs_file_system.h"

namespace {

// TensorFlow's defaults.
constexpr int kStatCacheSeconds = 5, kStatCacheEntries = 1024;

class LoopbackRequest : public tsl::CurlHttpRequest {
 public:
  explicit LoopbackRequest(int port) : port_(port) {}

  void SetUri(const std::string& uri) override {
    const size_t path = uri.find('/', uri.find("://") + 3);
    CurlHttpRequest::SetUri(
        absl::StrCat("http://127.0.0.1:", port_, uri.substr(path)));
  }

 private:
  const int port_;
};

class LoopbackRequests : public tsl::HttpRequest::Factory {
 public:
  explicit LoopbackRequests(int port) : port_(port) {}
  tsl::HttpRequest* Create() override { return new LoopbackRequest(port_); }

 private:
  const int port_;
};

class Client : public tsl::GcsFileSystem {
 public:
  Client(std::string scheme, int port, tsl::RetryConfig retries)
      : GcsFileSystem(std::make_unique<tsl::EmptyAuthProvider>(),
                      std::make_unique<LoopbackRequests>(port),
                      /*zone_provider=*/nullptr, tsl::kDefaultBlockSize,
                      tsl::kDefaultMaxCacheSize, tsl::kDefaultMaxStaleness,
                      kStatCacheSeconds, kStatCacheEntries,
                      /*matching_paths_cache_max_age=*/0,
                      /*matching_paths_cache_max_entries=*/0, retries,
                      TimeoutConfig(), /*allowed_locations=*/{},
                      /*additional_header=*/nullptr, /*compose_append=*/false),
        scheme_(std::move(scheme)) {}

 protected:
  absl::Status ParseGcsPath(absl::string_view path, bool may_be_bucket,
                            std::string* bucket, std::string* object) override {
    return ParseGcsPathForScheme(path, scheme_, may_be_bucket, bucket, object);
  }

 private:
  const std::string scheme_;
};

}  // namespace

extern "C" bool register_client(const char* scheme, int port, int retries,
                                int pause_seconds) {
  const int64_t pause = pause_seconds * int64_t{1'000'000};
  const tsl::RetryConfig config(pause, pause, retries);
  return tsl::Env::Default()
      ->RegisterFileSystem(
          scheme, std::make_unique<tsl::RetryingFileSystem<tsl::GcsFileSystem>>(
                      std::make_unique<Client>(scheme, port, config), config))
      .ok();
}
