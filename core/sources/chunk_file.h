// The bytes of one of our chunks and of its index: from a local file, from a
// store, or from the cache in front of either.
#ifndef TFSNAP_CORE_SOURCES_CHUNK_FILE_H_
#define TFSNAP_CORE_SOURCES_CHUNK_FILE_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/base/files.h"
#include "core/base/open_file.h"
#include "core/format/block_index.h"
#include "core/format/manifest.h"
#include "core/sources/disk_cache.h"

namespace tfsnap {

// What the chunks of a snapshot have in common.
struct ChunkFolder {
  std::string root;
  Header header;
  std::shared_ptr<DiskCache> cache;  // Or null.
};

// A TFRecord file that serves as a chunk. Its records are plain bytes.
struct RecordFile {
  std::string path;
  std::function<absl::StatusOr<std::string>()> read_index;
};

// Thread-safe. Its errors have the file's path.
class ChunkFile {
 public:
  ChunkFile(std::shared_ptr<const ChunkFolder> folder, const Commit& commit,
            std::unique_ptr<RecordFile> records)
      : folder_(std::move(folder)),
        commit_(commit),
        records_(std::move(records)),
        is_local_(IsLocal(records_ ? records_->path : folder_->root)) {}

  std::string path() const {
    return records_ ? records_->path
                    : folder_->root + "/chunks/" + commit_.ChunkName();
  }
  bool has_plain_records() const { return records_ != nullptr; }

  // Whether its reads are likely to go over a network.
  bool remote();
  // The chunk's own file or its entry in the cache, or null. Whatever is read
  // from it must be checked, and if that fails, be left to ReadBlocks.
  std::shared_ptr<OpenFile> Local();

  // A record's own checksum shows damage, but not whose the record is. So an
  // element is read without its block only if that block has been checked since
  // the file was last written to, and has elements of one size, uncompressed.
  // `version` is the file's from before the block was read.
  void MarkUniform(int64_t version, size_t b, size_t blocks);
  bool IsUniform(int64_t version, size_t b);

  absl::Status CheckSize() const;
  absl::StatusOr<BlockIndex> ReadIndex() const;
  // The stored bytes of the blocks [begin, end), checked.
  absl::Status ReadBlocks(const BlockIndex& index, size_t begin, size_t end,
                          char* out);

 private:
  absl::StatusOr<BlockIndex> FetchIndex() const;
  absl::Status FetchBlocks(const BlockIndex& index, size_t begin, size_t end,
                           char* out);
  absl::Status Named(const absl::Status& status) const;
  absl::Status Explain(const absl::Status& status) const;
  std::string EntryName(absl::string_view kind) const;
  void Keep(std::shared_ptr<OpenFile> file);

  const std::shared_ptr<const ChunkFolder> folder_;
  const Commit commit_;
  const std::unique_ptr<RecordFile> records_;  // Or null.
  const bool is_local_;
  std::atomic<bool> has_looked_{false}, all_cached_{false};

  std::mutex mu_;  // Guards the rest.
  std::shared_ptr<OpenFile> kept_;
  std::vector<bool> uniform_;  // By block, for one version of the file.
  int64_t uniform_version_ = -1;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_SOURCES_CHUNK_FILE_H_
