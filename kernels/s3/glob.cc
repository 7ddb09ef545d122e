#include "kernels/s3/glob.h"

#include <fnmatch.h>

#include <set>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/files.h"
#include "core/base/threads.h"

namespace tfsnap {
namespace {

// The paths one level below `folder` that match that level of a pattern.
absl::StatusOr<std::vector<std::string>> MatchLevel(const std::string& folder,
                                                    const std::string& level,
                                                    bool is_last,
                                                    const ListFolder& list) {
  std::vector<std::string> paths;
  if (level.find_first_of("*?[\\") == level.npos) {
    const std::string path = absl::StrCat(folder, "/", level);
    TFSNAP_ASSIGN(const bool may_match, is_last ? Exists(path) : true);
    if (may_match) paths.push_back(path);
    return paths;
  }
  TFSNAP_ASSIGN(const auto names, list(folder, /*folders_only=*/!is_last));
  for (const std::string& name : names) {
    if (fnmatch(level.c_str(), name.c_str(), 0) == 0)
      paths.push_back(absl::StrCat(folder, "/", name));
  }
  return paths;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Glob(std::string_view pattern,
                                              const ListFolder& list) {
  const std::vector<std::string> levels = absl::StrSplit(
      absl::StripPrefix(pattern, "s3://"), '/', absl::SkipEmpty());
  if (levels.empty()) return InvalidArgument(pattern, " names no bucket.");
  std::vector<std::string> paths = {"s3://" + levels[0]};
  if (levels.size() == 1) TFSNAP_TRY(Exists(paths[0]).status());
  for (size_t level = 1; level < levels.size(); ++level) {
    std::vector<std::vector<std::string>> below(paths.size());
    TFSNAP_TRY(ParallelFor(paths.size(), [&](size_t i) -> absl::Status {
      TFSNAP_ASSIGN(below[i], MatchLevel(paths[i], levels[level],
                                         level + 1 == levels.size(), list));
      return absl::OkStatus();
    }));
    std::set<std::string> unique;  // A file and a folder may share a name.
    for (const auto& found : below) unique.insert(found.begin(), found.end());
    paths.assign(unique.begin(), unique.end());
  }
  return paths;
}

}  // namespace tfsnap
