// The steps for split and select, which keep some of their child's items.
#ifndef TFSNAP_CORE_VIEW_SUBSET_H_
#define TFSNAP_CORE_VIEW_SUBSET_H_

#include <memory>
#include <optional>

#include "core/base/array.h"
#include "core/order/split_order.h"
#include "core/view/node.h"

namespace tfsnap {

class Subset : public Node {
 public:
  absl::Status Map(int64_t epoch, int64_t begin, int64_t count,
                   ItemRanges* out) override;
  absl::StatusOr<int64_t> ItemBytes() override;
  bool Contiguous() const override { return false; }
  bool Ascending() override;

 protected:
  using Node::Node;

  // Which of the child's items is number `n` here.
  virtual int64_t ItemAt(int64_t n) const = 0;
  // About how far apart they are, or nothing if they do not ascend.
  virtual std::optional<double> spacing() const = 0;

 private:
  std::optional<ItemRange::Access> jumping_;  // For items that do not ascend.
};

class SplitSide : public Subset {
 public:
  SplitSide(std::unique_ptr<Node> child, SplitOrder order)
      : Subset(std::move(child)), order_(order) {}

  Extent extent() const override;

 private:
  int64_t ItemAt(int64_t n) const override { return order_.RowOf(n); }
  std::optional<double> spacing() const override { return order_.spacing(); }

  const SplitOrder order_;
};

class Selection : public Subset {
 public:
  // `items` is a vector of int64, whose `largest` is -1 if it is empty. If it
  // was a mask, the child must have `length` items; otherwise that is -1.
  Selection(std::unique_ptr<Node> child, Array items, bool ascends,
            int64_t largest, int64_t length)
      : Subset(std::move(child)),
        holder_(std::move(items)),
        items_(holder_.as<int64_t>(), holder_.shape.count()),
        ascends_(ascends),
        largest_(largest),
        length_(length) {}

  absl::Status Refresh() override;
  Extent extent() const override;

 private:
  int64_t ItemAt(int64_t n) const override { return items_[n]; }
  std::optional<double> spacing() const override;
  int64_t ItemsBelow(size_t, int64_t) const override { return largest_ + 1; }
  bool Fits(Extent below) const;

  const Array holder_;
  const absl::Span<const int64_t> items_;
  const bool ascends_;
  const int64_t largest_, length_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_VIEW_SUBSET_H_
