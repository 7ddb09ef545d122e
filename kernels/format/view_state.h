// A reader's checkpoint: one line of text, "tfsnap-state;key=value;...;".
// python/tfsnap/_read/state.py turns the same text into a dict and back.
#ifndef TFSNAP_KERNELS_FORMAT_VIEW_STATE_H_
#define TFSNAP_KERNELS_FORMAT_VIEW_STATE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/format/status.h"
#include "kernels/format/view_changes.h"

namespace tfsnap {

// A place in one pass over a view.
struct Position {
  int64_t examples = 0;  // Before the current global batch, over all hosts.
  int64_t share = 0;     // This host's shares of that batch that are out.
  int64_t row = 0;       // Rows of the current share that are out.
};

struct ViewState {
  // A state with no bookmark and no changes is written as version 1.
  static constexpr int64_t kVersion = 2;

  std::string view;       // The steps that decide the order, joined by commas.
  std::string hosts;      // The step that takes this host's share, if any.
  int64_t snapshots = 0;  // How many of them `identity` covers.
  std::string identity;
  std::string
      lists;  // If there are several, the identity of each, joined by commas.
  ViewChanges changes;
  int64_t epoch = 0, next_epoch = 0;
  Position position;
  int64_t consumed = 0;  // 1 if no element waits in a buffer downstream.

  // For a mixture: its schedule starts at example `origin` with its datasets at
  // `starts`, and by example `at` they have reached `taken`.
  int64_t origin = 0, at = 0;
  std::vector<int64_t> starts, taken;

  // For a stream: its stages at an earlier place, from which a restore goes on
  // to `position`, or to `steps` elements if that is set. See stream/stream.h.
  std::string bookmark;
  std::optional<int64_t> steps;

  bool ended = false;  // Whether the consumer has been told of the end.

  // Moves a view's state to the start of the epoch that follows it.
  void GoToNextEpoch(bool advance_epoch_at_end);

  std::string Encode() const;
  static absl::StatusOr<ViewState> Parse(std::string_view text);
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_FORMAT_VIEW_STATE_H_
