#include "core/view/view.h"

#include "absl/strings/str_cat.h"
#include "core/view/repeat.h"

namespace tfsnap {

bool View::needs_indexing() const {
  return absl::c_any_of(lists, [](const SnapshotList* list) {
    return list->snapshots()[0]->needs_indexing();
  });
}

void View::BeginPass(int64_t epoch) {
  if (!histories->empty())
    root->ForEach<Repeat>([&](Repeat* repeat) { repeat->BeginPass(epoch); });
}

absl::StatusOr<WaitStatus> View::Poll(const std::function<bool()>& ready) {
  WaitStatus status;
  if (ready()) return WaitStatus{true};
  const absl::Status refreshed = root->Refresh();
  if (ready()) return WaitStatus{true};
  TFSNAP_TRY(refreshed);
  for (SnapshotList* list : lists) {
    status.progress += list->progress();
    if (!list->awaited()) continue;
    status.remote |= list->remote();
    TFSNAP_ASSIGN(std::string reason, list->awaited()->WhatIsAwaited());
    absl::StrAppend(&status.reason, status.reason.empty() ? "" : ", and ",
                    reason);
  }
  if (shuffles > 0) {
    status.announce = true;
    absl::StrAppend(&status.reason,
                    " (global_shuffle starts only when the save has finished)");
  }
  return status;
}

}  // namespace tfsnap
