// What TfsnapReadDataset does only for the graphs and checkpoints of versions 1
// and 2. Their views had two more steps:
//
//   hosts FIRST TAKEN TOTAL   shares of each batch, as one output each
//   rows                      a share's rows one by one, behind their place
#ifndef TFSNAP_KERNELS_MIGRATIONS_OLD_READER_H_
#define TFSNAP_KERNELS_MIGRATIONS_OLD_READER_H_

#include <string>
#include <vector>

#include "kernels/datasets/graph_functions.h"

namespace tfsnap {

class OldReader {
 public:
  OldReader() = default;
  // Takes those steps out of `source`. `epochs` is the op's input: a key, and
  // then four words for each of today's steps that is to go on after a restored
  // epoch: its key, its count, its passes in an epoch, and the least epoch.
  OldReader(const std::string& epochs, ViewSource* source);

  const std::string& epoch_key() const { return epochs_[0]; }
  bool gives_items() const {
    return !rows_ && (hosts_.empty() || hosts_[1] == "1");
  }
  // The stage that takes the share, or nothing. `empty` numbers its tensors.
  std::string ShareStage(const std::string& empty) const;

  // Adds to a program that reads the view. Its tensors begin with `tables`.
  void AddStages(size_t tables, Program* program) const;
  absl::StatusOr<IteratorState> ReadState(
      tensorflow::data::IteratorContext* ctx,
      std::shared_ptr<const GraphProgram> program, std::string_view text,
      RestorePolicy policy) const;

 private:
  std::vector<std::string> epochs_, hosts_;
  bool rows_ = false;
};

// The words for the tensors [first, end).
std::string TensorNumbers(size_t first, size_t end);

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_MIGRATIONS_OLD_READER_H_
