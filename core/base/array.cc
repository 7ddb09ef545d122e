#include "core/base/array.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "core/base/host.h"

namespace tfsnap {

absl::StatusOr<Array> Array::Whole() const {
  if (is_whole) return *this;
  TFSNAP_ASSIGN(Array copy, NewArray(dtype, shape));
  CopyValues(dtype, data, copy.data, shape.count());
  return copy;
}

Array Array::Rows(int64_t first, int64_t count) const {
  Array part = *this;
  if (const int64_t rows = shape[0]) part.data += first * (bytes() / rows);
  part.is_whole &= count == shape[0];
  part.shape[0] = count;
  return part;
}

Array Array::Row(int64_t row) const {
  Array part = Rows(row, 1);
  part.shape.erase(part.shape.begin());
  part.is_whole = false;
  return part;
}

absl::StatusOr<Array> NewArray(DType dtype, Shape shape, BufferPool* pool) {
  // The other dimensions of an empty array must not overflow either.
  int64_t bytes = ValueBytes(dtype);
  bool fits = bytes > 0 && shape.size() <= kMaxRank;
  for (const int64_t size : shape) {
    fits &= size >= 0 &&
            !__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes);
  }
  if (fits) return host::Allocate(dtype, std::move(shape), pool);
  return InvalidArgument("No array of ", NameOf(dtype), " can have the shape ",
                         shape.Text());
}

Array Int64Array(absl::Span<const int64_t> values, Shape shape) {
  auto array = NewArray(DType::kInt64, std::move(shape));
  if (!array.ok()) throw std::bad_alloc();
  std::copy(values.begin(), values.end(), array->as<int64_t>());
  return *std::move(array);
}

void CopyValues(DType dtype, const char* from, char* to, int64_t count) {
  if (count == 0) return;
  if (IsPlain(dtype)) {
    std::memcpy(to, from, count * ValueBytes(dtype));
  } else {
    host::CopyObjects(dtype, from, to, count);
  }
}

void SpreadValue(DType dtype, char* values, int64_t count) {
  for (int64_t done = 1; done < count; done *= 2) {
    CopyValues(dtype, values, values + done * ValueBytes(dtype),
               std::min(done, count - done));
  }
}

}  // namespace tfsnap
