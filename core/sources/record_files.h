// TFRecord files, as they are read with no index.
#ifndef TFSNAP_CORE_SOURCES_RECORD_FILES_H_
#define TFSNAP_CORE_SOURCES_RECORD_FILES_H_

#include <memory>
#include <string>
#include <vector>

#include "core/base/files.h"
#include "core/sources/disk_cache.h"

namespace tfsnap {

// Turns what a parser or a read says about such a file into an error with the
// path and the remedy.
absl::Status InRecordFile(const std::string& path, const absl::Status& status);

// For reads that go forward. With a cache, it keeps what it fetches there.
absl::StatusOr<ReadAt> OpenRecordFile(const std::string& path, size_t ahead,
                                      std::shared_ptr<DiskCache> cache = {});

// A name that changes when the file is written to, and that a copy lacks.
absl::StatusOr<std::string> VersionOfFile(const std::string& path,
                                          const FileStamp& stamp);

// A hash of the files' sizes and of samples of their bytes, which a copy keeps.
absl::StatusOr<std::string> SampleFiles(const std::vector<std::string>& paths);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_SOURCES_RECORD_FILES_H_
