// Calls to a store that Python serves, in python/npsnap/_fs/store_calls.py.
#ifndef TFSNAP_CORE_S3_STORE_CALLS_H_
#define TFSNAP_CORE_S3_STORE_CALLS_H_

#include <cstdio>
#include <string>
#include <vector>

#include "core/base/durable_file.h"

namespace tfsnap {

// The arguments and results of one call. Python has the first five.
struct StoreRequest {
  const char* method;
  const char* path;
  const char* target = nullptr;
  int64_t numbers[3] = {};
  char* buffer = nullptr;
  // Set by the reply, so a handler that never gets there has failed.
  absl::StatusCode code = absl::StatusCode::kCancelled;
  std::string* text = nullptr;  // Names, or the error.
};

// Gives the reply's text.
absl::StatusOr<std::string> CallStore(StoreRequest* request);
inline absl::Status CallStore(StoreRequest request) {
  return CallStore(&request).status();
}

// Fewer bytes only at the object's end. The data on S3 goes past Python.
absl::StatusOr<size_t> ReadFromStore(const char* path, uint64_t offset,
                                     size_t size, char* out);

absl::StatusOr<std::vector<std::string>> NamesInStore(const std::string& folder,
                                                      bool folders_only);

// An object cannot grow, so its bytes wait in a local file until it is sent.
class Upload : public DurableFile {
 public:
  static absl::StatusOr<std::unique_ptr<Upload>> To(std::string path);
  ~Upload() override { std::fclose(spool_); }

  absl::Status Append(absl::string_view bytes) override;
  absl::Status StartWriteback() override { return absl::OkStatus(); }
  // Sends all the bytes so far. More may follow.
  absl::Status Finish() override;

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }
  // Whether it has bytes to send, of which no error has told its writer.
  bool is_unsent() const { return is_pending_ && !has_failed_; }

 private:
  Upload(std::string path, std::FILE* spool)
      : path_(std::move(path)), spool_(spool) {}

  const std::string path_;
  std::FILE* const spool_;
  int64_t size_ = 0;
  bool is_pending_ = true, has_failed_ = false;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_S3_STORE_CALLS_H_
