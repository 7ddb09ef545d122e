// A data file of a snapshot, read and checked a few blocks at a time.
#ifndef TFSNAP_CORE_SOURCES_CHUNK_H_
#define TFSNAP_CORE_SOURCES_CHUNK_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/base/buffer_pool.h"
#include "core/format/manifest.h"
#include "core/format/stock_stream.h"
#include "core/sources/chunk_file.h"

namespace tfsnap {

// Whole elements in memory.
struct Elements {
  std::vector<std::shared_ptr<char>> buffers;
  std::vector<const char*> starts;  // Of each element's first record.
};

// Thread-safe.
class Chunk {
 public:
  // One of ours, with an index file.
  Chunk(const std::shared_ptr<const ChunkFolder>& folder, const Commit& commit,
        std::unique_ptr<RecordFile> records = nullptr);
  // One of stock's, indexed by a scan. `elements` is -1 if its name has none.
  Chunk(std::string path, int components, int64_t elements);

  // Stands for all of a snapshot that has left its list. It cannot be read.
  static std::shared_ptr<Chunk> Gone(int64_t elements, int64_t raw_bytes);

  const std::string& path() const { return path_; }
  bool is_gone() const { return components_ == 0; }
  // Whether each element is one record of bytes, which is no TensorProto.
  bool has_plain_records() const {
    return ours() && file_->has_plain_records();
  }
  bool ours() const { return file_.has_value(); }
  ChunkFile& file() const { return *file_; }  // Only of one of ours.
  bool remote() const { return ours() ? file_->remote() : !IsLocal(path_); }
  int components() const { return components_; }
  // For stock's, known only once Index has succeeded.
  Compression compression() const { return compression_; }
  // Reads the start of a stock chunk to tell; "unknown" if that fails.
  std::string CompressionName() const;
  // For stock's, known only once Index has succeeded, if the name has none.
  int64_t elements() const { return elements_; }

  struct Sizes {
    int64_t raw_bytes, block_elements;
  };
  // Free for ours; a scan, the first time, for stock's.
  absl::StatusOr<Sizes> sizes();
  bool has_sizes() const { return raw_bytes_ >= 0; }

  absl::StatusOr<std::shared_ptr<const ChunkIndex>> Index();

  // The tokens in each element of a tallied component. If the index does not
  // have them, the first call reads the whole chunk.
  absl::StatusOr<std::shared_ptr<const Lengths>> LengthsOf(int component);

  // Checks every byte. For one of stock's, its scan has done that.
  absl::Status Verify();

  // Reads blocks [begin, end) of `index`.
  absl::Status Read(const ChunkIndex& index, size_t begin, size_t end,
                    BufferPool* pool, Elements* out) const;

  // Reads one element of a chunk of ours, and keeps no more than that in
  // memory.
  absl::Status ReadOne(const BlockIndex& index, int64_t element,
                       BufferPool* pool, Elements* out) const;

 private:
  absl::StatusOr<ChunkIndex> Scan();
  absl::Status ReadOurs(const BlockIndex& index, size_t begin, size_t end,
                        BufferPool* pool, Elements* out) const;
  absl::Status ReadStock(const ChunkIndex& index, size_t begin, size_t end,
                         BufferPool* pool, Elements* out) const;

  const std::string path_;
  const int components_;
  mutable std::optional<ChunkFile> file_;
  std::atomic<int64_t> elements_, raw_bytes_, block_elements_;
  std::atomic<Compression> compression_;

  std::timed_mutex mu_;
  std::shared_ptr<const ChunkIndex> kept_;  // A scan is too costly to repeat.
  std::map<int, std::shared_ptr<const Lengths>> read_lengths_;
  std::weak_ptr<const ChunkIndex> loaded_;  // Readers keep the recent ones.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_SOURCES_CHUNK_H_
