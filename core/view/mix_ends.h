// What a mix says when one of its datasets ends, in a view or in a stream.
#ifndef TFSNAP_CORE_VIEW_MIX_ENDS_H_
#define TFSNAP_CORE_VIEW_MIX_ENDS_H_

#include <vector>

#include "core/base/log.h"
#include "core/base/size_of.h"
#include "core/view/node.h"

namespace tfsnap {

inline absl::Status EmptySource(int source) {
  return InvalidArgument("Dataset ", source,
                         " of a `mix` has no rows, so the mixture would end at "
                         "its first turn. Check its filter or the fractions of "
                         "its split, or give it the weight 0.");
}

// `unread` has a count for each dataset: negative if it is not known, and 0 for
// an endless one.
inline void LogUnread(int ended, const std::vector<int64_t>& unread) {
  std::string others;
  for (int source = 0; source < SizeOf(unread); ++source) {
    if (unread[source] == 0 || source == ended) continue;
    absl::StrAppend(
        &others, others.empty() ? "" : ", and ",
        unread[source] < 0 ? "any that are left" : absl::StrCat(unread[source]),
        " of dataset ", source);
  }
  if (others.empty()) return;
  Log(Severity::kWarning)
      << "tfsnap: a `mix` ends with its dataset " << ended
      << ", and leaves rows unread: " << others
      << ". To read them all, use `concatenate`, or `load` a list of "
         "snapshots, or `repeat` each dataset.";
}

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_MIX_ENDS_H_
