// Lets an iterator go on from a state whose view had other weights or sources
// in its mix, or other snapshots in a list.
//
// What was given out before the restore must keep its place: the epoch has to
// end as it would have, and a stream has such rows in its buffers. So the view
// first runs as it was, and the change is *unsettled*. Node::Settle then says
// how far the iterator has come, and the change takes effect after that.
#ifndef TFSNAP_CORE_VIEW_CHANGES_H_
#define TFSNAP_CORE_VIEW_CHANGES_H_

#include "core/format/iterator_state.h"
#include "core/view/view.h"

namespace tfsnap {

// Rewrites a state as one of this view, with the differences in its `changes`.
// Any that cannot be accepted stay, for CheckState to report. In a stream, the
// state's steps go on after the view's.
absl::Status AcceptChanges(View& view, bool in_stream, IteratorState* state);

// It may rebuild the tree, after which no pointer into that is valid.
absl::Status ApplyChanges(const ViewChanges& changes, View* view);
ViewChanges ChangesOf(const View& view);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_CHANGES_H_
