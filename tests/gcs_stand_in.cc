// TensorFlow's own GCS file system under the scheme standin://, with a local
// disk in place of the network. It buffers as the real one does, since only the
// calls that would make a request are replaced. It has no way to make one.
#include <fcntl.h>
#include <unistd.h>

#include <atomic>

#include "tensorflow/core/platform/env.h"
#include "xla/tsl/platform/cloud/gcs_file_system.h"

namespace {

std::atomic<int64_t> fetched{0}, requests{0}, faults{0};

std::string OnDisk(std::string_view name) {
  return std::string(name.substr(sizeof "standin://bucket" - 1));
}

class StandIn : public tsl::GcsFileSystem {
 public:
  StandIn()
      : GcsFileSystem(nullptr, nullptr, nullptr, tsl::kDefaultBlockSize,
                      tsl::kDefaultMaxCacheSize, 0, 0, 0, 0, 0, {}, {}, {},
                      nullptr, false) {}

  absl::Status FileExists(absl::string_view name) override {
    return disk_->FileExists(OnDisk(name));
  }
  absl::Status IsDirectory(const std::string& name) override {
    return disk_->IsDirectory(OnDisk(name));
  }
  absl::Status GetFileSize(const std::string& name, uint64_t* size) override {
    return disk_->GetFileSize(OnDisk(name), size);
  }
  absl::Status Stat(const std::string& name,
                    tsl::FileStatistics* stat) override {
    return disk_->Stat(OnDisk(name), stat);
  }
  absl::Status GetChildren(const std::string& name,
                           std::vector<std::string>* names) override {
    return disk_->GetChildren(OnDisk(name), names);
  }

 protected:
  absl::Status ParseGcsPath(absl::string_view name, bool may_be_empty,
                            std::string* bucket, std::string* object) override {
    return ParseGcsPathForScheme(name, "standin", may_be_empty, bucket, object);
  }

  absl::Status LoadBufferFromGCS(const std::string& name, size_t offset,
                                 size_t size, char* out, size_t* got) override {
    if (faults > 0 && faults-- > 0)
      return absl::UnavailableError("The store is busy.");
    const int file = open(OnDisk(name).c_str(), O_RDONLY);
    if (file < 0) return absl::NotFoundError(name);
    *got = pread(file, out, size, offset);
    fetched += *got;
    ++requests;
    close(file);
    return absl::OkStatus();
  }

 private:
  tsl::Env* const disk_ = tsl::Env::Default();
};

}  // namespace

extern "C" bool register_scheme() {
  return tsl::Env::Default()
      ->RegisterFileSystem(
          "standin",
          std::make_unique<tsl::RetryingFileSystem<tsl::GcsFileSystem>>(
              std::make_unique<StandIn>(), tsl::RetryConfig()))
      .ok();
}

// Since the last call.
extern "C" int64_t bytes_fetched() { return fetched.exchange(0); }
extern "C" int requests_made() { return requests.exchange(0); }

extern "C" void fail_requests(int count) { faults = count; }
