// Writes one chunk as "<path>.data", and its index as "<path>.index". Neither
// name begins with the other, since tensorflow-io renames all that has a
// prefix.
#ifndef TFSNAP_KERNELS_WRITE_CHUNK_WRITER_H_
#define TFSNAP_KERNELS_WRITE_CHUNK_WRITER_H_

#include <memory>
#include <string>

#include "kernels/format/block_index.h"
#include "kernels/format/codec.h"
#include "kernels/format/manifest.h"
#include "kernels/write/durable_file.h"
#include "kernels/write/element_encoder.h"

namespace tfsnap {

class ChunkWriter {
 public:
  ChunkWriter(std::string path, Compression compression, int components)
      : path_(std::move(path)), encoder_(compression), builder_(components) {}

  absl::Status Add(const EncodedElement& element);
  // Makes both files durable and describes them in `commit`. Needs an element.
  absl::Status Finish(Commit* commit);

  int64_t raw_bytes() const { return raw_bytes_; }

 private:
  absl::Status WriteBlock(std::string_view raw);

  const std::string path_;
  std::unique_ptr<DurableFile> file_;
  BlockEncoder encoder_;
  IndexBuilder builder_;
  std::string block_;
  int64_t block_elements_ = 0, raw_bytes_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_WRITE_CHUNK_WRITER_H_
