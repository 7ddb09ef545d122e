// Where the tokens of some of a list's elements are, for `pack` after a subset.
#ifndef TFSNAP_CORE_VIEW_KEPT_TOKENS_H_
#define TFSNAP_CORE_VIEW_KEPT_TOKENS_H_

#include <memory>
#include <vector>

#include "core/sources/chunk.h"
#include "core/view/node.h"

namespace tfsnap {

class SnapshotList;

// The kept tokens are numbered from 0, in the order of their elements.
class KeptTokens {
 public:
  // `elements` is a tree over `source`, whose items are elements.
  KeptTokens(std::unique_ptr<Node> elements, const SnapshotList* source)
      : elements_(std::move(elements)), source_(*source) {}

  Node& elements() { return *elements_; }
  // Takes in the elements that have come. `token_starts` is by chunk.
  absl::Status Extend(const Offsets& token_starts);

  Extent extent() const { return {starts_.back(), complete_}; }

  // Consecutive tokens of the list.
  struct Run {
    int64_t first, count;
  };
  // From kept token `at`, for as far as no others come in between.
  Run RunFrom(int64_t at) const {
    const size_t run = FindBlock(starts_, at);
    return {firsts_[run] + at - starts_[run], starts_[run + 1] - at};
  }

 private:
  void Add(int64_t first, int64_t count);

  const std::unique_ptr<Node> elements_;
  const SnapshotList& source_;
  int64_t taken_ = 0;  // Of the elements.
  bool complete_ = false;
  Offsets starts_ = {0};
  std::vector<int64_t> firsts_;  // Where each run is in the list.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_KEPT_TOKENS_H_
