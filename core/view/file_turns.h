// The order in which stock reads TFRecord files with `num_parallel_reads`.
//
// Each of some *places* has an open file, and gives one record in each *round*.
// A place whose file has ended misses that round, and takes the next file in
// the round after.
#ifndef TFSNAP_CORE_VIEW_FILE_TURNS_H_
#define TFSNAP_CORE_VIEW_FILE_TURNS_H_

#include <vector>

#include "core/view/snapshot_list.h"

namespace tfsnap {

class FileTurns : public Node {
 public:
  // Each of the list's chunks is a file.
  FileTurns(std::unique_ptr<Node> list, int64_t places)
      : Node(std::move(list)), places_(places) {}

  Extent extent() const override {
    const Extent below = child().extent();
    return below.complete ? below : Extent{};
  }
  absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                   ItemRanges* out) override;
  bool Contiguous() const override { return false; }

 private:
  struct File {
    int64_t first_round, first_record, records;
  };

  void Schedule();
  void Enter(size_t phase);

  const int64_t places_;
  std::vector<std::vector<File>> by_place_;
  // A phase is the rounds in which the same files give records.
  Offsets first_rounds_, first_positions_;
  size_t phase_ = -1;
  // For each file of that phase, its record in the phase's first round.
  std::vector<int64_t> records_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_FILE_TURNS_H_
