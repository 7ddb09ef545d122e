#include "core/view/kept_tokens.h"

#include <map>

#include "core/view/snapshot_list.h"

namespace tfsnap {

void KeptTokens::Add(int64_t first, int64_t count) {
  if (count == 0) return;
  if (firsts_.empty() ||
      firsts_.back() + starts_.back() - starts_.end()[-2] != first) {
    firsts_.push_back(first);
    starts_.push_back(starts_.back());
  }
  starts_.back() += count;
}

absl::Status KeptTokens::Extend(const Offsets& token_starts) {
  constexpr int64_t kAtOnce = 1 << 12;
  const Extent known = elements_->extent();
  if (token_starts.size() < source_.starts().size()) return absl::OkStatus();
  std::map<size_t, Offsets> by_chunk;  // Where each element's tokens start.
  while (taken_ < known.count) {
    ItemRanges ranges;
    TFSNAP_TRY(elements_->Map(
        0, taken_, std::min(kAtOnce, known.count - taken_), &ranges));
    for (ItemRange& range : ranges) {
      while (range.count > 0) {
        const size_t c = FindBlock(source_.starts(), range.first);
        if (!by_chunk.count(c)) {
          if (range.access == ItemRange::kInOrder) by_chunk.clear();
          Chunk& chunk = *source_.chunks()[c];
          TFSNAP_ASSIGN(const auto lengths,
                        chunk.LengthsOf(source_.ColumnsIn(chunk)[0]));
          Offsets& at = by_chunk[c] = {token_starts[c]};
          for (const uint32_t length : *lengths)
            at.push_back(at.back() + length);
        }
        const int64_t* at = &by_chunk[c][range.first - source_.starts()[c]];
        const int64_t count =
            std::min(range.count, source_.starts()[c + 1] - range.first);
        Add(at[0], at[count] - at[0]);
        taken_ += count;
        range.first += count;
        range.count -= count;
      }
    }
  }
  complete_ = known.complete;
  return absl::OkStatus();
}

}  // namespace tfsnap
