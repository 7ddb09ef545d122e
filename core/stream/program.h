// What the compiler in python/npsnap/_plan makes of a plan, for a Run to carry
// out. It never changes, so iterators share it.
#ifndef TFSNAP_CORE_STREAM_PROGRAM_H_
#define TFSNAP_CORE_STREAM_PROGRAM_H_

#include <memory>
#include <string>
#include <vector>

#include "core/stream/passes.h"
#include "core/stream/view_source.h"

namespace tfsnap {

struct Program {
  std::vector<std::string> stages;  // See arguments.h.
  std::vector<SlotSpec> slots;
  // What the stages refer to by number. A view is in the place of its array.
  Arrays arrays;
  std::map<int64_t, std::shared_ptr<const ViewSource>> views;
  // For each function, what its errors say before the number of a row. It may
  // be empty.
  std::vector<std::string> places;
  std::vector<std::string>
      labels;             // For each stage, its step's name. It may be empty.
  bool is_timed = false;  // Whether it counts each stage's time.
  size_t columns = 0;

  // How it counts epochs.
  std::string audience;  // Empty for plain iteration.
  bool has_looks = false;
  int64_t least_epoch = 0;
  int64_t counts_after =
      2;  // With looks, the elements that make an epoch count.
  bool end_counts = true;
  // Whether the loop is some way behind, and says itself what it has received.
  bool reports_back = false;

  // How it may run.
  int64_t ahead = -1;      // The most elements to compute early; -1 for any.
  int64_t block = 0;       // The same for a stage that examines elements.
  int threads = 0;         // The fewest to compute on, however few the cores.
  bool in_order = false;   // Whether elements are computed one after another.
  bool together = false;   // Whether several can be computed as one table.
  bool repeatable = true;  // Whether it chooses the same elements each time.
  bool among_hosts = false;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_PROGRAM_H_
