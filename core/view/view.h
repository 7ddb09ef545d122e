// A view: the steps of a tfsnap.Dataset that run inside the reader, as a tree
// of nodes.
//
// The steps are strings of a name and integers, in postfix order. They are part
// of saved graphs and checkpoints, so their meanings are fixed.
//
//   source FIRST_PATH PATHS COMPONENTS COLUMN...   pushes a SnapshotList
//   sources FIRST_PATH PATHS [COMPONENTS COLUMN...]...  the same, path by path
//   chunks | chunk N | turns PLACES     directly after "source"
//   window SIZE SHIFT STRIDE    see window.h
//   pack LENGTH                 after "source" and any slice, split and select
//   split SEED LEVEL QUOTA PERIOD SIDE             see format/split_order.h
//   select HASH ASCENDS LARGEST LENGTH             takes the next table
//   zip SIDES                                      pops a node for each side
//   slice START STRIDE LIMIT    repeat TIMES [CUT] -1 is no limit
//   shuffle RESHUFFLE [SEED]    batch SIZE DROP
//   mix SEED QUOTA...                              pops a node for each quota
//   mixes SEED SOURCES [START QUOTA...]...         a mix with phases
//   items                       says where a view ends, in a state
//
// These three choose no items, and so are in no state:
//
//   final                       waits for a stock save to have its order
//   index                       adds the outputs epoch and index, in front
//   from STEP PASS              sets the offset of that choosing step
#ifndef TFSNAP_CORE_VIEW_VIEW_H_
#define TFSNAP_CORE_VIEW_VIEW_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/base/array.h"
#include "core/base/waiting.h"
#include "core/format/view_changes.h"
#include "core/view/batch.h"
#include "core/view/mix.h"
#include "core/view/snapshot_list.h"

namespace tfsnap {

using OpenSnapshot = std::function<absl::StatusOr<std::shared_ptr<Snapshot>>(
    int64_t path, int components)>;

// The words of a step after its name, if they are all integers.
std::optional<std::vector<int64_t>> NumbersIn(absl::string_view step);

struct View {
  static absl::StatusOr<View> Parse(
      const std::vector<std::string>& steps, const OpenSnapshot& open,
      const Arrays& tables, const std::vector<ListHistory>& histories = {},
      std::shared_ptr<std::vector<StepSetting>> settings = nullptr);

  // Says which pass the extents are for. That matters once lists have grown.
  void BeginPass(int64_t epoch);

  // Refreshes the tree, unless `ready` already holds, and says how things are.
  absl::StatusOr<WaitStatus> Poll(const std::function<bool()>& ready);
  bool needs_indexing() const;
  bool needs_network() const {
    return absl::c_any_of(lists, std::mem_fn(&SnapshotList::needs_network));
  }

  std::unique_ptr<Node> root;
  std::vector<SnapshotList*> lists;
  // Each list's, or none. The nodes write to it when they settle.
  std::shared_ptr<std::vector<ListHistory>> histories;
  // At least one for each choosing step. Its size never changes.
  std::shared_ptr<std::vector<StepSetting>> settings;
  // Parses the same steps with other histories.
  std::function<absl::StatusOr<View>(const std::vector<ListHistory>&)>
      with_histories;
  int columns = 0, tables = 0;
  bool zips = false;
  int64_t window = 0;  // The rows in each of its windows, if it has any.
  int shuffles = 0;    // And other steps that jump about.
  int batch_levels = 0;
  const Batch* last_batch = nullptr;
  // Whether a batch's rows may come from as many places as it has rows.
  bool scatters = false;
  // Set if only a repeat comes after the one batch. A position is then a count
  // of examples that means the same under any batch size.
  Batch* plain_batch = nullptr;
  bool repeats_batches = false;
  // Set if only a batch comes after it, so that it can take new weights.
  Mix* top_mix = nullptr;
  int64_t item_examples = 1;  // In a full item.

  bool with_index = false;
  std::string order_steps;  // The choosing steps, as IteratorState has them.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_VIEW_H_
