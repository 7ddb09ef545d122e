// Describes a view in a checkpoint, and checks a checkpoint against a view.
#ifndef TFSNAP_CORE_VIEW_CHECKPOINT_H_
#define TFSNAP_CORE_VIEW_CHECKPOINT_H_

#include "core/format/iterator_state.h"
#include "core/view/view.h"

namespace tfsnap {

// Fills in what says which data, in which order, the state's position is in.
// It is cheap once the state's identity covers all the snapshots.
absl::Status SaveState(View& view, IteratorState* state);

// A restore always accepts a change that leaves the sequence of examples as it
// was, such as another batch size. This says what else it accepts.
enum class RestorePolicy {
  kExact,
  kBatches,  // Also batch sizes under drop_remainder.
  kChanges,  // Also what changes.h describes.
};

// For a state from TFRecord files that are not those from `first` on.
absl::Status OtherFiles(absl::string_view first);

// Says what differs between a state and the view, if anything.
absl::Status CheckState(const IteratorState& state, RestorePolicy policy,
                        View* view);

// Sets up a view that does all the choosing, in its pass `epoch`, to go on from
// a state that fits.
absl::Status GoOnInView(const IteratorState& state, int64_t epoch, View* view);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_CHECKPOINT_H_
