// Writes one chunk as "<path>.data", and its index as "<path>.index". Neither
// name begins with the other, since some stores' clients rename all that has a
// prefix.
#ifndef TFSNAP_CORE_WRITE_CHUNK_WRITER_H_
#define TFSNAP_CORE_WRITE_CHUNK_WRITER_H_

#include <memory>
#include <string>

#include "core/base/durable_file.h"
#include "core/format/block_index.h"
#include "core/format/codec.h"
#include "core/format/manifest.h"
#include "core/write/element_encoder.h"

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
  absl::Status WriteBlock(absl::string_view raw);

  const std::string path_;
  std::unique_ptr<DurableFile> file_;
  BlockEncoder encoder_;
  IndexBuilder builder_;
  std::string block_;
  int64_t block_elements_ = 0, raw_bytes_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_WRITE_CHUNK_WRITER_H_
