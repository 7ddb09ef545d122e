// A chunk's index. A block is a run of whole elements that decodes alone.
//
//   u32 tallied components | u32 for each: its place in the element
//   in version 2, for each tallied component:
//     u8 width, which is 0, 2 or 4 | u64 elements | so many bytes for each
//     one's tokens
//   for each block:
//     u32 elements | u64 stored bytes | u64 raw bytes | u32 crc of stored bytes
//     u64 for each tallied component: its tokens in the block
//
// A component is tallied if it is an integer vector throughout the chunk. One
// whose lengths are all the same has the width 0, and if all have, the index is
// of version 1.
#ifndef TFSNAP_CORE_FORMAT_BLOCK_INDEX_H_
#define TFSNAP_CORE_FORMAT_BLOCK_INDEX_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/base/status.h"

namespace tfsnap {

// Running totals: entry b is where block b starts, and the last is the sum.
using Offsets = std::vector<int64_t>;
// The tokens of each element.
using Lengths = std::vector<uint32_t>;

// The block that holds `position`, which is below offsets.back().
size_t FindBlock(const Offsets& offsets, int64_t position);

struct BlockIndex {
  Offsets elements = {0};
  Offsets stored = {0};
  Offsets raw = {0};
  std::vector<uint32_t> crcs;
  std::map<int, Offsets> tokens;   // By component.
  std::map<int, Lengths> lengths;  // For the tallied ones whose lengths differ.

  size_t blocks() const { return crcs.size(); }
  std::string Encode() const;
  static absl::StatusOr<BlockIndex> Parse(absl::string_view file);
};

class IndexBuilder {
 public:
  static constexpr int64_t kNotTokens = -1;

  explicit IndexBuilder(int components)
      : tokens_(components), first_(components) {}

  // Counts a record of the open block, which has `tokens` or is kNotTokens.
  void AddRecord(int component, int64_t tokens) {
    int64_t& total = tokens_[component];
    total = total < 0 || tokens < 0 ? kNotTokens : total + tokens;
    const int64_t element = (elements_ += component == 0) - 1;
    if (element == 0) first_[component] = tokens;
    if (total < 0 ||
        (tokens == first_[component] && !index_.lengths.count(component)))
      return;
    index_.lengths.try_emplace(component, element, first_[component])
        .first->second.push_back(tokens);
  }
  void EndBlock(int64_t elements, int64_t stored, int64_t raw, uint32_t crc);

  BlockIndex& index() { return index_; }

 private:
  BlockIndex index_;
  std::vector<int64_t> tokens_, first_;
  int64_t elements_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_BLOCK_INDEX_H_
