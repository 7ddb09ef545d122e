// The slices in a file, indexed so that a conflict is found without a scan.
#ifndef TFSNAP_KERNELS_SLICES_SLICE_SET_H_
#define TFSNAP_KERNELS_SLICES_SLICE_SET_H_

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "core/format/slice_frame.h"

namespace tfsnap {

class SliceSet {
 public:
  struct Stored {
    SliceEntry entry;
    int64_t offset;  // Of its value in the file.
  };

  // InvalidArgument if `entry` overlaps a slice, or contradicts its tensor.
  absl::Status Check(const SliceEntry& entry) const;
  // The entry must have passed Check.
  void Add(SliceEntry entry, int64_t offset);

  // In the order they were added.
  const std::deque<Stored>& all() const { return all_; }

 private:
  struct Axis {
    std::multimap<int64_t, const SliceEntry*> by_start;
    int64_t longest = 0;
  };
  struct Slices {
    const SliceEntry* first;
    std::vector<Axis> axes;
  };

  std::deque<Stored> all_;
  std::map<std::string, Slices> by_name_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_SLICES_SLICE_SET_H_
