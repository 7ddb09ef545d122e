// A new file that is on the disk, and not only in its cache, once finished.
#ifndef TFSNAP_CORE_BASE_DURABLE_FILE_H_
#define TFSNAP_CORE_BASE_DURABLE_FILE_H_

#include <memory>
#include <string>

#include "absl/strings/string_view.h"
#include "core/base/status.h"

namespace tfsnap {

// After an error, it must only be destroyed.
class DurableFile {
 public:
  static absl::StatusOr<std::unique_ptr<DurableFile>> Create(
      const std::string& path);
  virtual ~DurableFile() = default;

  // The disk works meanwhile, so that Finish has little to wait for.
  virtual absl::Status Append(absl::string_view bytes) = 0;
  virtual absl::Status StartWriteback() = 0;
  virtual absl::Status Finish() = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_DURABLE_FILE_H_
