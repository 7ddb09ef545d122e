// Arrays from literals, and back to something that a test can compare.
#ifndef TFSNAP_CORE_TESTING_ARRAYS_H_
#define TFSNAP_CORE_TESTING_ARRAYS_H_

#include <string>
#include <vector>

#include "core/base/array.h"

namespace tfsnap {

using Ints = std::vector<int64_t>;

// Those from `begin` up to `end`.
Ints Range(int64_t begin, int64_t end, int64_t step = 1);
Ints Sorted(Ints values);

Array Vector(const Ints& values);
Array Strings(const std::vector<std::string>& values);

// The values of an array of int64.
Ints IntsOf(const Array& array);

// Its shape and values, as in "[2] 5,7". A variant's parts are in braces.
// Arrays with the same text are equal, if they have one type.
std::string Show(const Array& array);
std::string Show(const Arrays& arrays);

// What a record holds for an array, and the opposite.
std::string PayloadOf(const Array& array);
absl::StatusOr<Array> FromPayload(absl::string_view payload);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_TESTING_ARRAYS_H_
