// Finds where in a leaf a shuffle's run lies, if that has gaps in between.
#ifndef TFSNAP_CORE_VIEW_RUN_FINDER_H_
#define TFSNAP_CORE_VIEW_RUN_FINDER_H_

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/view/node.h"

namespace tfsnap {

class RunFinder {
 public:
  // Marks `range`, which is among the items [begin, end) of `node`, as read
  // with those. The node must be Ascending().
  absl::Status Mark(Node& node, int64_t begin, int64_t end, ItemRange* range) {
    constexpr size_t kMostKnown = 1 << 14;
    auto known = known_.find({begin, end});
    if (known == known_.end()) {
      if (known_.size() >= kMostKnown) known_.clear();
      ItemRanges ends;
      TFSNAP_TRY(node.Map(range->epoch, std::max<int64_t>(begin, 0), 1, &ends));
      TFSNAP_TRY(node.Map(range->epoch, std::min(end, node.extent().count) - 1,
                          1, &ends));
      known =
          known_.emplace(Run(begin, end), Run(ends[0].first, ends[1].first + 1))
              .first;
    }
    std::tie(range->run_begin, range->run_end) = known->second;
    const bool is_within = range->run_begin <= range->first &&
                           range->first + range->count <= range->run_end;
    range->access = is_within
                        ? ItemRange::kWindowed
                        : ItemRange::kScattered;  // A run may cross a seam.
    return absl::OkStatus();
  }

 private:
  using Run = std::pair<int64_t, int64_t>;
  absl::flat_hash_map<Run, Run> known_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_RUN_FINDER_H_
