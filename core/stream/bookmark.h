// The encoding of a stream's stages at one place: integers, which each stage
// reads back in the order in which it wrote them.
#ifndef TFSNAP_CORE_STREAM_BOOKMARK_H_
#define TFSNAP_CORE_STREAM_BOOKMARK_H_

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/coding.h"

namespace tfsnap {

class BookmarkWriter {
 public:
  void Put(uint64_t value) { PutVarint(&bytes_, value); }

  // Writes a value as its distance from the last one in the same `series`. The
  // rows in a buffer lie close together, so they take two or three bytes each.
  void PutNear(const void* series, int64_t value) {
    const int64_t step = value - std::exchange(last_[series], value);
    Put(static_cast<uint64_t>(step) << 1 ^ (step >> 63));
  }

  // Numbers the objects that several rows share. True if this one is new.
  bool Number(const void* object, int64_t* number) {
    const auto [known, is_new] = numbers_.try_emplace(object, numbers_.size());
    *number = known->second;
    return is_new;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  absl::flat_hash_map<const void*, int64_t> last_, numbers_;
};

// A read past the end gives zeros and clears ok(), which is checked at the end.
class BookmarkReader {
 public:
  explicit BookmarkReader(absl::string_view bytes) : in_(bytes) {}

  uint64_t Get() { return in_.Varint(); }
  uint64_t GetBelow(uint64_t limit) {
    const uint64_t value = Get();
    if (value >= limit) Fail();
    return ok() ? value : 0;
  }
  // The length of a list, whose entries take a byte at least.
  size_t GetCount() { return GetBelow(in_.rest().size()); }
  int64_t GetNear(const void* series) {
    const uint64_t step = Get();
    return last_[series] += step >> 1 ^ -(step & 1);
  }

  // The object with a number from BookmarkWriter::Number, or null if it is new.
  std::shared_ptr<void>& Numbered(int64_t number) { return numbered_[number]; }

  void Fail() { in_.Fail(); }
  bool ok() const { return in_.ok(); }
  bool at_end() const { return in_.empty(); }

 private:
  ByteReader in_;
  absl::flat_hash_map<const void*, uint64_t> last_;
  std::map<int64_t, std::shared_ptr<void>> numbered_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_BOOKMARK_H_
