#include "core/base/host_limits.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace tfsnap {
namespace {

struct CgroupLimits {
  int64_t cores = INT64_MAX, bytes = INT64_MAX;
};

// None if the file cannot be read.
std::vector<std::string> LinesOf(const std::string& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

// A word of the first line with that prefix. It is 0 if there is no limit,
// which the files write as "max" or as -1.
int64_t LimitIn(const std::string& path, size_t word = 0,
                absl::string_view prefix = "") {
  for (const std::string& line : LinesOf(path)) {
    if (!absl::StartsWith(line, prefix)) continue;
    const std::vector<absl::string_view> words = absl::StrSplit(line, ' ');
    int64_t number;
    if (word >= words.size() || !absl::SimpleAtoi(words[word], &number)) break;
    return std::max<int64_t>(number, 0);
  }
  return 0;
}

// Takes in the limits that one cgroup has, under version 1 or version 2.
void Tighten(const std::string& folder, CgroupLimits* limits) {
  const std::pair<int64_t, int64_t> shares[] = {
      {LimitIn(folder + "/cpu.max"), LimitIn(folder + "/cpu.max", 1)},
      {LimitIn(folder + "/cpu.cfs_quota_us"),
       LimitIn(folder + "/cpu.cfs_period_us")}};
  for (const auto& [quota, period] : shares) {
    if (quota && period)
      limits->cores = std::min(limits->cores, (quota - 1) / period + 1);
  }
  // The last also covers the cgroups above a container, which it cannot see.
  for (const int64_t bytes :
       {LimitIn(folder + "/memory.max"),
        LimitIn(folder + "/memory.limit_in_bytes"),
        LimitIn(folder + "/memory.stat", 1, "hierarchical_memory_limit ")}) {
    if (bytes) limits->bytes = std::min(limits->bytes, bytes);
  }
}

bool HasItem(absl::string_view list, absl::string_view item) {
  const std::vector<absl::string_view> items = absl::StrSplit(list, ',');
  return absl::c_linear_search(items, item);
}

// A mount shows the cgroup `top` of a hierarchy, and those below it.
struct CgroupMount {
  std::string top, folder;
  std::string options;  // They name the controllers. Version 2 has none.
};

std::vector<CgroupMount> CgroupMounts(const std::string& root) {
  std::vector<CgroupMount> mounts;
  for (const std::string& line : LinesOf(root + "/proc/self/mountinfo")) {
    const std::pair<absl::string_view, absl::string_view> halves =
        absl::StrSplit(line, " - ");
    const std::vector<std::string> place = absl::StrSplit(halves.first, ' '),
                                   kind = absl::StrSplit(halves.second, ' ');
    CgroupMount mount;
    if (place.size() < 5 || kind.size() < 3 ||
        (kind[0] != "cgroup" && kind[0] != "cgroup2") ||
        !absl::CUnescape(place[3], &mount.top) ||
        !absl::CUnescape(place[4], &mount.folder))
      continue;
    if (kind[0] == "cgroup") mount.options = kind[2];
    mounts.push_back(mount);
  }
  return mounts;
}

// A process is held to the limits of its cgroups and of all those above them.
CgroupLimits ReadCgroupLimits(const std::string& root) {
  CgroupLimits limits;
  const std::vector<CgroupMount> mounts = CgroupMounts(root);
  for (const std::string& line : LinesOf(root + "/proc/self/cgroup")) {
    const std::vector<absl::string_view> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    const absl::string_view controller =
        fields[1].substr(0, fields[1].find(','));
    for (const CgroupMount& mount : mounts) {
      absl::string_view below = absl::StripSuffix(fields[2], "/");
      if (!HasItem(mount.options, controller) ||
          !absl::ConsumePrefix(&below, absl::StripSuffix(mount.top, "/")) ||
          (!below.empty() && below[0] != '/') || absl::StartsWith(below, "/.."))
        continue;
      for (;; below = below.substr(0, below.rfind('/'))) {
        Tighten(root + mount.folder + std::string(below), &limits);
        if (below.empty()) break;
      }
    }
  }
  return limits;
}

// They are read once, as the library loads. Tests put a tree of their own under
// TFSNAP_CGROUP_ROOT.
const CgroupLimits kOwnCgroups = [] {
  const char* root = std::getenv("TFSNAP_CGROUP_ROOT");
  return ReadCgroupLimits(root ? root : "");
}();

}  // namespace

int SchedulableCores() {
  cpu_set_t cores[8];  // One has room for 1,024.
  if (sched_getaffinity(0, sizeof cores, cores) != 0) return 1;
  return CPU_COUNT_S(sizeof cores, cores);
}

int UsableCores() {
  return std::min<int64_t>(SchedulableCores(), kOwnCgroups.cores);
}

int64_t UsableMemory() {
  uint64_t bytes = std::min<int64_t>(
      sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), kOwnCgroups.bytes);
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit;
    if (getrlimit(resource, &limit) == 0)
      bytes = std::min<uint64_t>(bytes, limit.rlim_cur);
  }
  return bytes;
}

}  // namespace tfsnap

// Lets tests read many trees in one process, on a machine with few cores.
extern "C" void tfsnap_cgroup_limits(const char* root, int64_t* cores,
                                     int64_t* bytes) {
  const auto limits = tfsnap::ReadCgroupLimits(root);
  *cores = limits.cores;
  *bytes = limits.bytes;
}
