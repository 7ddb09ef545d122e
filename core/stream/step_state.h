// What a step carries from one iterator to the next. Python keeps it alive, and
// programs find it by the step's key.
#ifndef TFSNAP_CORE_STREAM_STEP_STATE_H_
#define TFSNAP_CORE_STREAM_STEP_STATE_H_

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/shared_by_key.h"
#include "core/stream/table.h"

namespace tfsnap {

// What a cache has of one order of its input.
struct CachedPass {
  std::atomic<bool> is_full{false};  // Whether a pass has ended.
  BriefMutex mu;                     // Guards all below.
  std::vector<std::shared_ptr<const Arrays>> values;  // By place in the pass.
  // What the stages before the cache have found out, by stage and element.
  absl::flat_hash_map<uint64_t, int64_t> verdicts;
};

struct StepState {
  // Steps with the same key are one step; an empty key is a step by itself.
  static std::shared_ptr<StepState> Of(const std::string& key) {
    return key.empty() ? std::make_shared<StepState>()
                       : SharedByKey<StepState>(key);
  }

  struct Count {
    int64_t next = 0;  // The pass that a new iterator begins with.
    int looks = 0;     // Since an epoch last counted.
  };

  BriefMutex mu;                        // Guards all below.
  std::map<std::string, Count> counts;  // By audience and use; see passes.h.
  // The seeds that a restore has adopted, by those that they replace. They hold
  // for all audiences, so the pieces that are cut from one order stay apart.
  std::map<std::vector<int64_t>, std::vector<int64_t>> adopted;
  std::map<uint64_t, std::shared_ptr<CachedPass>> cached;  // By the order.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_STEP_STATE_H_
