// What a view was like before restores that changed it, as far as the rest of
// its iterator depends on that. core/view/changes.h says how it is
// used.
#ifndef TFSNAP_CORE_FORMAT_VIEW_CHANGES_H_
#define TFSNAP_CORE_FORMAT_VIEW_CHANGES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/order/mix_plan.h"

namespace tfsnap {

// Stands for the place at which a change takes effect, until that is known.
constexpr int64_t kUnsettled = int64_t{1} << 60;

// One of a list's snapshots, as far as the order of the list depends on it.
struct ListMember {
  static constexpr int64_t kStays = kUnsettled + 1;

  std::string identity;
  int64_t elements = 0, raw_bytes = 0;
  // If it has left the list during an epoch: the place in that epoch from which
  // on its rows are left out.
  int64_t gone_from = kStays;
};
using ListMembers = std::vector<ListMember>;

std::string EncodeMembers(const std::vector<ListMembers>& lists);
std::optional<std::vector<ListMembers>> ParseMembers(absl::string_view text);

// In the epochs before `until`, a list had only its first `snapshots`, or if
// there are `members`, it had those.
struct EarlierList {
  int64_t snapshots, until;
  ListMembers members = {};
  int64_t left_out = 0;  // Of the rows of the last such epoch.
};
using ListHistory = std::vector<EarlierList>;  // The earliest comes first.

// At the positions before `until`, a mix had these phases.
struct MixHistory {
  MixPhases phases;
  int64_t until = 0;
};

struct ViewChanges {
  bool unsettled() const;
  // Whether a list has changed otherwise than by growing at its end.
  bool has_other_members() const;

  // The "changes" of a state, which are no numbers if there are none.
  std::vector<int64_t> Encode() const;
  static std::optional<ViewChanges> Parse(const std::vector<int64_t>& numbers);

  // The "earlier" of a state: the members in the lists' histories, if any.
  std::string EncodeEarlier() const;
  bool ParseEarlier(absl::string_view text);

  std::vector<ListHistory> lists;  // For each of the view's, or for none.
  MixHistory mix;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_VIEW_CHANGES_H_
