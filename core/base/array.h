// Values of one type, in a shape: what the core gives its host, and takes from
// it.
#ifndef TFSNAP_CORE_BASE_ARRAY_H_
#define TFSNAP_CORE_BASE_ARRAY_H_

#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "core/base/dtype.h"
#include "core/base/shape.h"
#include "core/base/status.h"

namespace tfsnap {

class BufferPool;

// A copy shares the values. Plain values lie in row-major order. Strings and
// variants are objects of the host's, which host.h can read and write.
struct Array {
  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  size_t bytes() const { return shape.count() * ValueBytes(dtype); }
  absl::string_view plain() const { return {data, bytes()}; }

  // The same values, in an array that has its memory to itself. They are copied
  // only if they are not that already.
  absl::StatusOr<Array> Whole() const;
  // The part at one index of the first dimension, or at a range of them.
  Array Row(int64_t row) const;
  Array Rows(int64_t first, int64_t count) const;

  DType dtype = DType::kInvalid;
  Shape shape;
  char* data = nullptr;
  // The host's object that holds the values. Null if they lie in memory that
  // something else keeps alive, such as a read.
  std::shared_ptr<void> owner;
  bool is_whole = false;  // Whether they are all that `owner` holds.
};
using Arrays = std::vector<Array>;

// Its values are whatever the memory held, strings too. A large one is from
// `pool`, or else from the process's.
absl::StatusOr<Array> NewArray(DType dtype, Shape shape,
                               BufferPool* pool = nullptr);

// For a few values, whose lack of memory is std::bad_alloc.
Array Int64Array(absl::Span<const int64_t> values, Shape shape);
inline Array Int64Scalar(int64_t value) { return Int64Array({value}, {}); }

void CopyValues(DType dtype, const char* from, char* to, int64_t count);
// Makes `count` values the same as the first.
void SpreadValue(DType dtype, char* values, int64_t count);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_ARRAY_H_
