// The types of an array's values.
#ifndef TFSNAP_CORE_BASE_DTYPE_H_
#define TFSNAP_CORE_BASE_DTYPE_H_

#include <cstddef>
#include <optional>

#include "absl/strings/string_view.h"

namespace tfsnap {

// The numbers are stored in records. Only those that the code names are here,
// and dtype.cc has them all.
enum class DType : int {
  kInvalid = 0,
  kFloat32 = 1,
  kFloat64 = 2,
  kInt32 = 3,
  kUint8 = 4,
  kString = 7,
  kInt64 = 9,
  kBool = 10,
  kVariant = 21,  // Each value holds arrays, such as a ragged tensor's parts.
};

// As NumPy names it, where that has the type.
absl::string_view NameOf(DType dtype);
std::optional<DType> DTypeNamed(absl::string_view name);

// Whether its values are just their bytes, and can be copied as such.
bool IsPlain(DType dtype);
// Whether `pack` can take its values for tokens.
bool IsTokenType(DType dtype);

// What one value takes in an array's memory. 0 for a type that is not known.
size_t ValueBytes(DType dtype);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_DTYPE_H_
