// What a view was like before restores that changed it, as far as the rest of
// its iterator depends on that. core/view/changes.h says how it is
// used.
#ifndef TFSNAP_CORE_FORMAT_VIEW_CHANGES_H_
#define TFSNAP_CORE_FORMAT_VIEW_CHANGES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "core/order/mix_plan.h"

namespace tfsnap {

// Stands for the place at which a change takes effect, until that is known.
constexpr int64_t kUnsettled = int64_t{1} << 60;

// In the epochs before `until`, a list had only its first `snapshots`.
struct ShorterList {
  int64_t snapshots, until;
};
using ListHistory = std::vector<ShorterList>;  // The earliest comes first.

// At the positions before `until`, a mix had these phases.
struct MixHistory {
  MixPhases phases;
  int64_t until = 0;
};

struct ViewChanges {
  bool unsettled() const;

  // The "changes" of a state, which are no numbers if there are none.
  std::vector<int64_t> Encode() const;
  static std::optional<ViewChanges> Parse(const std::vector<int64_t>& numbers);

  std::vector<ListHistory> lists;  // For each of the view's, or for none.
  MixHistory mix;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_VIEW_CHANGES_H_
