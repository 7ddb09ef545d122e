// How `pack_examples` and `batch_by_tokens` group the examples of a pool by
// their lengths. It is frozen; see random.h.
#ifndef TFSNAP_CORE_ORDER_POOL_ORDER_H_
#define TFSNAP_CORE_ORDER_POOL_ORDER_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"

namespace tfsnap {

// The numbers of some examples in their pool.
using ExampleGroup = std::vector<int32_t>;
// A length that leaves an example out.
constexpr int64_t kLeftOut = -1;

// Whether a pool is complete, if it is to make `groups` groups of `limit`
// tokens.
bool IsFullPool(int64_t examples, int64_t tokens, int64_t limit,
                int64_t groups);

// Where an example of a pool comes from.
struct PoolPlace {
  uint64_t source;
  int64_t pass;
  int phase;  // Of a mixture's schedule.
  int64_t tokens;
  int lane = 0;  // In its source's shuffle, if that has one.
};

// The examples of a pool are grouped stretch by stretch, so that epochs and the
// phases of a schedule do not blend.
struct PoolStretch {
  size_t end;
  bool ends_epoch;
};
// Each stretch ends with a group that is not full, so short phases are joined.
// And in a mixture, a source whose passes are short begins no epochs.
std::vector<PoolStretch> StretchesOf(const std::vector<PoolPlace>& places,
                                     int64_t limit);

// Each example's lane, for a stretch of a mixture: the one that it has in its
// source. For examples of one source it gives none.
std::vector<int> LanesOf(absl::Span<const PoolPlace> places);

// Rows of at most `limit` tokens. Row n is in lane `first_lane` + n.
//
// After a shuffle, example n of a pool is in lane n, unless there are `lanes`.
// A host reads little if it needs few lanes. So the examples are packed lane by
// lane, the longest first and each into the fullest row that has room. The
// emptiest row of a lane stays open for the next. No row has two examples with
// the same entry in `names`, which may be empty.
std::vector<ExampleGroup> PackRows(const std::vector<int64_t>& lengths,
                                   const std::vector<uint64_t>& names,
                                   int64_t limit, int first_lane,
                                   const std::vector<int>& lanes = {});

// Batches of like lengths that have at most `limit` tokens once they are
// padded, in a random order.
std::vector<ExampleGroup> BatchByLength(const std::vector<int64_t>& lengths,
                                        int64_t limit);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_ORDER_POOL_ORDER_H_
