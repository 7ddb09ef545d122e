// Which chunks a snapshot has so far. There is a catalog for each layout.
#ifndef TFSNAP_CORE_SOURCES_CATALOG_H_
#define TFSNAP_CORE_SOURCES_CATALOG_H_

#include <memory>
#include <string>
#include <vector>

#include "core/sources/chunk.h"
#include "core/sources/replaced.h"

namespace tfsnap {

using Chunks = std::vector<std::shared_ptr<Chunk>>;

// Not thread-safe. The lists only grow.
class Catalog {
 public:
  virtual ~Catalog() = default;

  // Takes in what has been committed since the last call. It does not wait.
  virtual absl::Status Refresh() = 0;
  // Fails if the data is no longer what it has listed.
  virtual absl::Status CheckUnchanged(const std::string& root) const {
    return CheckNotReplaced(root, identity);
  }

  // What a reader that is kept waiting should know about the writer, if any.
  virtual absl::StatusOr<std::string> WriterStatus() { return ""; }

  Chunks chunks;  // A prefix of the final order.
  // A stock save has no order until it ends; these are its chunks as found.
  Chunks arrivals;
  bool complete = false;
  int64_t progress = 0;
  std::string identity;  // Empty until it is known.
};

// Each returns null if `root` has no such snapshot, or not yet.
absl::StatusOr<std::unique_ptr<Catalog>> OpenOurCatalog(
    const std::string& root, int components, std::shared_ptr<DiskCache> cache);
absl::StatusOr<std::unique_ptr<Catalog>> OpenStockCatalog(
    const std::string& root, int components);

// TFRecord files, with a chunk for each. It builds the indexes that are missing
// in `index_folder`, and so can take as long as reading all the files.
absl::StatusOr<std::unique_ptr<Catalog>> OpenRecordCatalog(
    const std::vector<std::string>& paths, const std::string& index_folder,
    std::shared_ptr<DiskCache> cache);

absl::Status WrongComponents(const std::string& root, int stored, int expected);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_SOURCES_CATALOG_H_
