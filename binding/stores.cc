// The core's stores are those that Python serves.
#include "core/base/host.h"
#include "core/s3/store_calls.h"

namespace tfsnap {

absl::StatusOr<ReadAt> host::OpenInStore(const std::string& path) {
  return [path](int64_t offset, size_t size, char* out) {
    return ReadFromStore(path.c_str(), offset, size, out);
  };
}

absl::StatusOr<FileStamp> host::StampInStore(const std::string& path) {
  StoreRequest request{"stat", path.c_str()};
  TFSNAP_TRY(CallStore(&request).status());
  return FileStamp{request.numbers[0], request.numbers[1]};
}

absl::Status host::FindInStore(const std::string& path) {
  return StampInStore(path).status();
}

absl::StatusOr<std::vector<std::string>> host::ListInStore(
    const std::string& folder) {
  return NamesInStore(folder, /*folders_only=*/false);
}

absl::StatusOr<std::unique_ptr<DurableFile>> host::CreateInStore(
    const std::string& path) {
  return Upload::To(path);
}

}  // namespace tfsnap
