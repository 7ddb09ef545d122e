#include "core/base/shape.h"

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tfsnap {

std::string Shape::Text() const { return PartialShape(*this).Text(); }

bool PartialShape::IsKnown() const {
  return dims_ && !absl::c_linear_search(*dims_, -1);
}

bool PartialShape::Admits(const Dims& dims) const {
  return !dims_ || absl::c_equal(*dims_, dims, [](int64_t known, int64_t size) {
    return known < 0 || known == size;
  });
}

PartialShape PartialShape::Batched() const {
  PartialShape batched = *this;
  if (dims_) batched.dims_->insert(batched.dims_->begin(), -1);
  return batched;
}

PartialShape PartialShape::Unbatched() const {
  return rank() > 0 ? PartialShape(Dims(dims_->begin() + 1, dims_->end()))
                    : *this;
}

std::string PartialShape::Text() const {
  if (!dims_) return "<unknown>";
  const auto put = [](std::string* out, int64_t size) {
    *out += size < 0 ? "?" : absl::StrCat(size);
  };
  return absl::StrCat("[", absl::StrJoin(*dims_, ",", put), "]");
}

}  // namespace tfsnap
