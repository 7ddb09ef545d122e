// What tfsnap needs of GCS, and TensorFlow's file system for it does not offer.
// The requests have that file system's credentials, throttle and retries.
//
// Each file that it opens fetches 64 MiB for any read, which suits a reader in
// order, and makes a shuffle download its data hundreds of times. The size of
// that buffer belongs to the whole process, so it is left alone.
#ifndef TFSNAP_KERNELS_HOST_GCS_H_
#define TFSNAP_KERNELS_HOST_GCS_H_

#include <optional>
#include <string>

#include "core/base/files.h"

namespace tfsnap {

// Reads that go past the buffer. Nothing if `path` is not on GCS.
std::optional<ReadAt> OpenUnbuffered(const std::string& path);

// Writes an object only if there is none, and else gives AlreadyExists. So does
// the retry of a request that had succeeded. Unimplemented if it is not on GCS.
absl::Status CreateOnGcs(const std::string& path, std::string_view bytes);

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_HOST_GCS_H_
