// Hashes that say which snapshots a view reads. They ignore paths, so a
// snapshot may move.
#ifndef TFSNAP_CORE_VIEW_IDENTITY_H_
#define TFSNAP_CORE_VIEW_IDENTITY_H_

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/order/random.h"
#include "core/view/view.h"

namespace tfsnap {

// Of up to `limit` snapshots, as far as they have begun, and how many those
// are.
inline std::pair<std::string, int64_t> IdentityOf(
    absl::Span<SnapshotList* const> lists, int64_t limit) {
  uint64_t hash = 0;
  int64_t count = 0;
  for (const SnapshotList* list : lists) {
    for (const auto& snapshot : list->snapshots()) {
      const std::string identity = snapshot->identity();
      if (count == limit || identity.empty())
        return {absl::StrCat(absl::Hex(hash)), count};
      for (char c : identity) hash = Hash(hash, static_cast<uint8_t>(c));
      ++count;
    }
  }
  return {absl::StrCat(absl::Hex(hash)), count};
}

// Of a list's snapshot alone.
inline std::string SnapshotIdentity(const SnapshotList& list, size_t snapshot) {
  SnapshotList alone({list.snapshots()[snapshot]}, {SnapshotList::Columns()});
  return IdentityOf({&alone}, 1).first;
}

// Of each list by itself, joined by commas. That of several snapshots is
// followed by a slash and that of the first.
inline std::string ListIdentities(const View& view) {
  return absl::StrJoin(
      view.lists, ",", [](std::string* out, SnapshotList* list) {
        *out += IdentityOf({list}, kEndless).first;
        if (list->snapshots().size() > 1)
          absl::StrAppend(out, "/", SnapshotIdentity(*list, 0));
      });
}

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_IDENTITY_H_
