// A ragged array, as its *parts*: its row splits from the outside in, and then
// its values.
#ifndef TFSNAP_CORE_BASE_RAGGED_H_
#define TFSNAP_CORE_BASE_RAGGED_H_

#include "core/base/array.h"

namespace tfsnap {

// The parts of one row, which have one level of splits less. Its values share
// the memory of the whole.
absl::Status RaggedRow(absl::Span<const Array> parts, int64_t row, Arrays* out);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_RAGGED_H_
