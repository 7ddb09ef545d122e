// The step for batch.
#ifndef TFSNAP_CORE_VIEW_BATCH_H_
#define TFSNAP_CORE_VIEW_BATCH_H_

#include <memory>

#include "core/view/node.h"

namespace tfsnap {

// A leaf to the nodes above it: its ranges count batches, which Expand opens.
class Batch : public Node {
 public:
  Batch(std::unique_ptr<Node> child, int64_t size, bool drop_remainder)
      : Node(std::move(child)), size_(size), drop_remainder_(drop_remainder) {}

  Extent extent() const override;
  absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                   ItemRanges* out) override;
  absl::StatusOr<int64_t> ItemBytes() override;
  bool Contiguous() const override { return false; }

  void Settle(int64_t epoch, int64_t position) override {
    SettleRows(epoch, Times(position, size_));
  }
  void SettleRows(int64_t epoch, int64_t rows) { child().Settle(epoch, rows); }

  // Appends the items of batch `n` and says how many they are, or none if the
  // batch is dropped. All batches start `shift` items later than they would.
  absl::StatusOr<int64_t> Expand(int64_t epoch, int64_t n, int64_t shift,
                                 ItemRanges* out);
  int64_t Rows(int64_t n, int64_t shift) const;
  // Keeps a shifted batch out of the extent until it is written.
  void Reserve(int64_t shift) { reserve_ = shift; }

  int64_t size() const { return size_; }
  bool drop_remainder() const { return drop_remainder_; }
  Extent child_extent() const { return child().extent(); }

 private:
  int64_t ItemsBelow(size_t, int64_t items) const override {
    return std::min(Times(items, size_) + reserve_, kEndless);
  }

  const int64_t size_;
  const bool drop_remainder_;
  int64_t reserve_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_BATCH_H_
