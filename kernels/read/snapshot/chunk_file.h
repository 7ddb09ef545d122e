// The bytes of one of our chunks and of its index: from a local file, from a
// store, or from the cache in front of either.
#ifndef TFSNAP_KERNELS_READ_SNAPSHOT_CHUNK_FILE_H_
#define TFSNAP_KERNELS_READ_SNAPSHOT_CHUNK_FILE_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "kernels/common/files.h"
#include "kernels/format/block_index.h"
#include "kernels/format/manifest.h"
#include "kernels/read/snapshot/disk_cache.h"
#include "kernels/read/snapshot/open_file.h"

namespace tfsnap {

// What the chunks of a snapshot have in common.
struct ChunkFolder {
  std::string root;
  Header header;
  std::shared_ptr<DiskCache> cache;  // Or null.
};

// Thread-safe. Its errors have the file's path.
class ChunkFile {
 public:
  ChunkFile(std::shared_ptr<const ChunkFolder> folder, const Commit& commit)
      : folder_(std::move(folder)),
        commit_(commit),
        is_local_(IsLocal(folder_->root)) {}

  std::string path() const {
    return folder_->root + "/chunks/" + commit_.ChunkName();
  }
  // Whether its reads are likely to go over a network.
  bool remote();
  // The chunk's own file or its entry in the cache, or null. Whatever is read
  // from it must be checked, and if that fails, be left to ReadBlocks.
  std::shared_ptr<OpenFile> Local();

  // Whether a record's own checksum is enough for a read of that record from
  // `file`. It shows damage, but not whose the record is. So the first and the
  // last block must have matched, since the file was last written to. That
  // rules out another chunk, and a copy of one that stopped half way.
  bool MayReadRecords(const OpenFile& file, const BlockIndex& index);

  absl::Status CheckSize() const;
  absl::StatusOr<BlockIndex> ReadIndex() const;
  // The stored bytes of the blocks [begin, end), checked.
  absl::Status ReadBlocks(const BlockIndex& index, size_t begin, size_t end,
                          char* out);

 private:
  std::string EntryName(std::string_view kind) const;
  void Keep(std::shared_ptr<OpenFile> file);

  const std::shared_ptr<const ChunkFolder> folder_;
  const Commit commit_;
  const bool is_local_;
  std::atomic<bool> has_looked_{false}, all_cached_{false};
  std::atomic<int64_t> matched_version_{-1}, times_asked_{0};
  std::mutex mu_;
  std::shared_ptr<OpenFile> kept_;  // Guarded by mu_.
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_READ_SNAPSHOT_CHUNK_FILE_H_
