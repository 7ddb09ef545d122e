// A snapshot at a path, in any layout, finished or not, or not there yet.
#ifndef TFSNAP_CORE_SOURCES_SNAPSHOT_H_
#define TFSNAP_CORE_SOURCES_SNAPSHOT_H_

#include <memory>
#include <mutex>
#include <string>

#include "core/sources/catalog.h"

namespace tfsnap {

// Thread-safe, and shared by all the datasets that come from one `load`.
class Snapshot {
 public:
  // With `wait`, a snapshot that has not begun is empty so far, not missing.
  // Its keys and tuples must be those of the encoded `spec`, unless that is
  // empty. `loaded` is the identity that `load` has found there, if any.
  //
  // For TFRecord files, `spec` is "tfrecord", the folder of their indexes, and
  // their paths, with a zero byte between each two.
  Snapshot(std::string root, int components, bool wait, std::string spec,
           std::string loaded, std::shared_ptr<DiskCache> cache)
      : root_(std::move(root)),
        components_(components),
        wait_(wait),
        spec_(std::move(spec)),
        loaded_(std::move(loaded)),
        cache_(std::move(cache)) {}

  // One that has left its list, of which only its size is known.
  Snapshot(const std::string& identity, int64_t elements, int64_t raw_bytes);

  // Whether the next Refresh may read all the data, in order to index it.
  bool needs_indexing();

  const std::string& root() const { return root_; }
  bool is_cached() const { return cache_ != nullptr; }

  // One reader's copy of the list of chunks.
  struct Listing {
    bool needs_final_order = false;
    bool provisional = false;  // It follows a stock save that has no order yet.
    bool complete = false;
    int64_t progress = 0;
    Chunks chunks;
  };

  // Extends `listing`. If there is nothing to add because the save has failed,
  // returns the save's error.
  absl::Status Refresh(Listing* listing);

  // Completes "waiting ...".
  absl::StatusOr<std::string> WhatIsAwaited();

  // Empty while it is unknown. It never waits for a read.
  std::string identity();

 private:
  absl::StatusOr<std::unique_ptr<Catalog>> Open() const;
  absl::Status SaveError() const;

  const std::string root_;
  const int components_;
  const bool wait_;
  const std::string spec_, loaded_;
  const std::shared_ptr<DiskCache> cache_;
  std::timed_mutex mu_;  // Guards the catalog, and is held during its reads.
  std::unique_ptr<Catalog> catalog_;
  std::mutex identity_mu_;
  std::string identity_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_SOURCES_SNAPSHOT_H_
