// Reads from TensorFlow's GCS file system without its buffer.
//
// Each file that it opens fetches 64 MiB for any read, which suits a reader in
// order, and makes a shuffle download its data hundreds of times. The size of
// that buffer belongs to the whole process, so it is left alone.
#ifndef TFSNAP_KERNELS_COMMON_UNBUFFERED_GCS_H_
#define TFSNAP_KERNELS_COMMON_UNBUFFERED_GCS_H_

#include <optional>
#include <string>

#include "kernels/common/files.h"

namespace tfsnap {

// Reads that fetch just their bytes, with the file system's own credentials,
// throttle and retries. Nothing if `path` is on another kind of file system.
std::optional<ReadAt> OpenUnbuffered(const std::string& path);

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_COMMON_UNBUFFERED_GCS_H_
