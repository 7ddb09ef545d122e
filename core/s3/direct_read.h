// Reads ranges of objects with libcurl, so that no byte and no
// request needs the interpreter's lock. boto3 finds the credentials and the
// endpoint, and does again any read that fails here, with retries and a
// message.
#ifndef TFSNAP_CORE_S3_DIRECT_READ_H_
#define TFSNAP_CORE_S3_DIRECT_READ_H_

#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace tfsnap {

// How to reach a bucket, as `access` in python/npsnap/_fs/s3.py says.
using AskForAccess =
    std::function<std::optional<std::string>(const std::string& bucket_path)>;

struct DirectRead {
  // Fewer than were wanted at the object's end. Nothing if boto3 is to do it.
  std::optional<size_t> bytes;
  bool was_tried = false;
};

// The only error is that of Ctrl-C.
absl::StatusOr<DirectRead> ReadDirectly(absl::string_view path, uint64_t offset,
                                        size_t size, char* out,
                                        const AskForAccess& ask);

// Says that boto3 could do a read that failed here.
void NoteFallback();

}  // namespace tfsnap

#endif  // TFSNAP_CORE_S3_DIRECT_READ_H_
