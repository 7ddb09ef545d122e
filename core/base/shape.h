// The shapes of arrays.
#ifndef TFSNAP_CORE_BASE_SHAPE_H_
#define TFSNAP_CORE_BASE_SHAPE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"

namespace tfsnap {

using Dims = absl::InlinedVector<int64_t, 4>;

constexpr size_t kMaxRank = 254;

// The size of each dimension.
class Shape : public Dims {
 public:
  using Dims::Dims;
  Shape() = default;
  Shape(Dims dims) : Dims(std::move(dims)) {}

  int rank() const { return size(); }
  // How many values it has.
  int64_t count() const {
    int64_t count = 1;
    for (const int64_t size : *this) count *= size;
    return count;
  }
  std::string Text() const;
};

// What is known of a shape. A size of -1 is not known.
class PartialShape {
 public:
  PartialShape() = default;  // Of unknown rank.
  explicit PartialShape(Dims dims) : dims_(std::move(dims)) {}

  // -1 if it is not known.
  int rank() const { return dims_ ? static_cast<int>(dims_->size()) : -1; }
  int64_t operator[](int d) const { return (*dims_)[d]; }
  bool IsKnown() const;
  bool Admits(const Dims& dims) const;

  // With a first dimension of unknown size more, or without the first.
  PartialShape Batched() const;
  PartialShape Unbatched() const;

  std::string Text() const;

 private:
  std::optional<Dims> dims_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_SHAPE_H_
