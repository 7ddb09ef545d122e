// Turns an iterator's state of version 1 or 2 into one of today.
#ifndef TFSNAP_KERNELS_MIGRATIONS_OLD_STATE_H_
#define TFSNAP_KERNELS_MIGRATIONS_OLD_STATE_H_

#include "kernels/datasets/graph_functions.h"

namespace tfsnap {

// `program` must have the stages that had written the state, as
// python/tfsnap/_migrations compiles them. A state of today is only parsed.
absl::StatusOr<IteratorState> ReadAnyState(
    tensorflow::data::IteratorContext* ctx,
    std::shared_ptr<const GraphProgram> program, std::string_view text,
    RestorePolicy policy);

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_MIGRATIONS_OLD_STATE_H_
