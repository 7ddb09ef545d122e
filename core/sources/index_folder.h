// A folder with the indexes of TFRecord files, which processes share.
//
// An index is named after its file's path and version, so none is stale, and it
// has checksums, so none is trusted that a kill has left torn.
#ifndef TFSNAP_CORE_SOURCES_INDEX_FOLDER_H_
#define TFSNAP_CORE_SOURCES_INDEX_FOLDER_H_

#include <functional>
#include <memory>
#include <string>

#include "core/base/open_file.h"
#include "core/format/record_index.h"

namespace tfsnap {

// Thread-safe. A failure to keep an index is a warning.
class IndexFolder {
 public:
  // Empty stands for the user's cache folder.
  explicit IndexFolder(const std::string& folder);

  // NotFound unless it has a good one.
  absl::StatusOr<Commit> Summary(const std::string& version) const;
  absl::StatusOr<std::string> Blocks(const std::string& version) const;

  // Says that this process is building an index, for as long as `claim` lives.
  // False if another one is. Where there are no locks, it is always true.
  bool TryClaim(const std::string& version, std::shared_ptr<void>* claim) const;

  // Says whether it has.
  bool Keep(const std::string& version, const std::string& index) const;

 private:
  std::string PathOf(const std::string& version) const {
    return folder_ + "/" + version + ".index";
  }
  absl::Status Write(const std::string& path, const std::string& index) const;

  const std::string folder_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_SOURCES_INDEX_FOLDER_H_
