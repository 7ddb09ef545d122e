// A folder with copies of chunks and their indexes, which processes share.
//
// An entry is a sparse file as long as its original, or as a prefix of that,
// and it is filled in as blocks are fetched. Nothing records which blocks are
// there: each is checked against the index when it is read, and a hole, a torn
// write and damage all fail that check. So no kill can leave a wrong entry, and
// no reader waits for a writer. An entry's name has its snapshot's identity and
// its index's checksum, so none is stale.
//
// Entries count at their full length from when they are made. The sum is in a
// file, whose lock guards the making and the deleting of entries.
#ifndef TFSNAP_CORE_SOURCES_DISK_CACHE_H_
#define TFSNAP_CORE_SOURCES_DISK_CACHE_H_

#include <atomic>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "core/base/open_file.h"

namespace tfsnap {

// Thread-safe. No failure of the cache is an error; the read then goes without.
class DiskCache {
 public:
  DiskCache(std::string folder, int64_t bytes);

  // Null if there is no such entry. `name` begins with its snapshot's identity
  // and a dash.
  std::shared_ptr<OpenFile> Find(const std::string& name) const;
  // Finds or makes one. It is shorter than `size`, or null, if room is short.
  std::shared_ptr<OpenFile> Add(const std::string& name, int64_t size);
  // Writes the part of some bytes that lies within an entry.
  void Fill(const OpenFile& entry, int64_t offset, absl::string_view bytes);

 private:
  class Usage;

  std::string PathOf(const std::string& name) const;
  // Deletes entries, the least recently opened first, until the others take at
  // most `most`. Returns what they take. It spares those for which `spared`.
  template <typename Spared>
  int64_t Trim(int64_t most, const Spared& spared) const;
  void WarnOfFailure();

  const std::string folder_;
  const int64_t bytes_;
  const absl::Time opened_;
  std::atomic<int64_t> full_until_{0};  // In seconds of timing::Now().
  std::atomic<bool> has_warned_{false};
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_SOURCES_DISK_CACHE_H_
