// A new file that is on the disk, and not only in its cache, once finished.
#ifndef TFSNAP_KERNELS_WRITE_DURABLE_FILE_H_
#define TFSNAP_KERNELS_WRITE_DURABLE_FILE_H_

#include <memory>
#include <string>
#include <string_view>

#include "kernels/format/status.h"
#include "tensorflow/core/platform/file_system.h"

namespace tfsnap {

class DurableFile {
 public:
  static absl::StatusOr<std::unique_ptr<DurableFile>> Create(std::string path);
  ~DurableFile();

  // The disk works meanwhile, so that Finish has little to wait for.
  absl::Status Append(std::string_view bytes);
  absl::Status StartWriteback();
  absl::Status Finish();

 private:
  explicit DurableFile(std::string path) : path_(std::move(path)) {}

  const std::string path_;
  std::unique_ptr<tensorflow::WritableFile> file_;
  int descriptor_ =
      -1;  // A second one, of a local file, since Env hides its own.
  int64_t size_ = 0, written_back_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_WRITE_DURABLE_FILE_H_
