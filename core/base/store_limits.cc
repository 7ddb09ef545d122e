#include "core/base/store_limits.h"

#include <sys/resource.h>

#include <algorithm>

#include "core/base/host_limits.h"

namespace tfsnap {

int MostRequests() {
  // A core keeps up with about so many of a shuffle's small requests. The most
  // come to the 5,000 a second that S3 allows for a prefix.
  constexpr int kForEachCore = 64, kMost = 256;
  // Each has up to three descriptors, and the program needs most of those.
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<rlim_t>(files.rlim_cur / 8, 1,
                            std::min(kForEachCore * UsableCores(), kMost));
}

int64_t BytesAheadOfStore() {
  constexpr int64_t kLeast = 32 << 20, kMost = 256 << 20;
  return std::clamp(UsableMemory() / 32, kLeast, kMost);
}

}  // namespace tfsnap
