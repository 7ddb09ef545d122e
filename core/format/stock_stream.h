// Data files that stock has written. They have no index, and their compression
// ignores where elements end, so reading starts at a mark that a scan has left.
#ifndef TFSNAP_CORE_FORMAT_STOCK_STREAM_H_
#define TFSNAP_CORE_FORMAT_STOCK_STREAM_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/base/files.h"
#include "core/base/status.h"
#include "core/format/block_index.h"
#include "core/format/codec.h"

namespace tfsnap {

// The decompressed bytes of a file.
class StockStream {
 public:
  struct Mark {
    int64_t offset = 0;  // In the file.
    size_t skip = 0;     // Within the snappy frame at that offset.
    std::shared_ptr<z_stream_s> inflater;  // 40 kB; never changed once marked.
  };

  StockStream(Compression compression, ReadAt read, const Mark& start);

  // Reads `size` bytes, fewer only at a proper end, and says how many.
  absl::StatusOr<size_t> Read(char* out, size_t size);
  // Reads at least one byte, or none at a proper end. Where a deflated stream
  // is damaged, it gives all that comes before. It reads on after the end of
  // one such stream, since gzip files may be joined.
  absl::StatusOr<size_t> ReadSome(char* out, size_t size);

  Mark Here() const;

 private:
  absl::StatusOr<size_t> Inflate(char* out, size_t size);
  // Replaces buffer_ with what follows it, or empties it at the end.
  absl::Status Refill();

  const Compression compression_;
  const ReadAt read_;
  std::shared_ptr<z_stream_s> inflater_;
  std::string buffer_, frame_;  // buffer_ is compressed only under deflate.
  size_t used_ = 0, skip_;
  int64_t buffer_offset_, next_offset_;
  bool ended_ = false;
};

// A scan gives each block a mark, in place of a stored size and a checksum.
struct ChunkIndex {
  BlockIndex index;
  std::vector<StockStream::Mark> marks;
};

// Reads and checks a whole file. `proceed` can end the scan between blocks.
absl::StatusOr<ChunkIndex> ScanStock(
    Compression compression, int components, ReadAt read,
    const std::function<absl::Status()>& proceed);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_STOCK_STREAM_H_
