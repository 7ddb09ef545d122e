// Which rows `split` gives to which side. It is frozen; see random.h.
//
// Of each `period` rows, `quota` go to side 0 and the others to side 1. The
// period is cut into as many strata as the smaller side has rows, and one row
// is drawn from each. The strata are turned by a random amount in each period,
// so that every row has the same chance. A row's side depends on no other row.
#ifndef TFSNAP_CORE_ORDER_SPLIT_ORDER_H_
#define TFSNAP_CORE_ORDER_SPLIT_ORDER_H_

#include <algorithm>
#include <cstdint>

#include "core/order/random.h"

namespace tfsnap {

class SplitOrder {
 public:
  static constexpr int64_t kMaxPeriod = 1 << 30;

  SplitOrder(uint64_t key, int64_t quota, int64_t period, bool side)
      : key_(key),
        period_(period),
        drawn_(std::min(quota, period - quota)),
        takes_drawn_((drawn_ == quota) != side),
        taken_(takes_drawn_ ? drawn_ : period - drawn_) {}

  // About how far apart this side's rows are.
  double spacing() const {
    return double(period_) / std::max<int64_t>(taken_, 1);
  }

  // How many of the rows before `row` are this side's.
  int64_t CountBefore(int64_t row) const {
    if (drawn_ == 0) return takes_drawn_ ? 0 : row;
    const uint64_t key = Hash(key_, row / period_);
    const int64_t turn = Below(key, period_), end = turn + row % period_;
    return row / period_ * taken_ + end / period_ * taken_ +
           TakenBefore(key, end % period_) - TakenBefore(key, turn);
  }

  // This side's row number `n`. The rows ascend.
  int64_t RowOf(int64_t n) const {
    if (drawn_ == 0) return n;
    const uint64_t key = Hash(key_, n / taken_);
    const int64_t turn = Below(key, period_);
    const int64_t rank = n % taken_ + TakenBefore(key, turn);
    return (n / taken_ + rank / taken_) * period_ + Place(key, rank % taken_) -
           turn;
  }

 private:
  // These three work on one period, before it is turned.
  int64_t Draw(uint64_t key, int64_t stratum) const {
    const int64_t start = stratum * period_ / drawn_;
    return start +
           Below(Hash(key, stratum), (stratum + 1) * period_ / drawn_ - start);
  }
  int64_t TakenBefore(uint64_t key, int64_t place) const {
    const int64_t stratum = ((place + 1) * drawn_ - 1) / period_;
    const int64_t drawn = stratum + (Draw(key, stratum) < place);
    return takes_drawn_ ? drawn : place - drawn;
  }
  int64_t Place(uint64_t key, int64_t rank) const {
    if (takes_drawn_) return Draw(key, rank);
    const int64_t stratum = ((rank + 1) * drawn_ - 1) / taken_;
    return rank + stratum + (rank + stratum >= Draw(key, stratum));
  }

  const uint64_t key_;
  const int64_t period_, drawn_;
  const bool takes_drawn_;
  const int64_t taken_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_ORDER_SPLIT_ORDER_H_
