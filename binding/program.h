// A program, as Python fills it in.
#ifndef TFSNAP_BINDING_PROGRAM_H_
#define TFSNAP_BINDING_PROGRAM_H_

#include <memory>
#include <vector>

#include "core/stream/open_view.h"
#include "core/stream/run.h"

namespace tfsnap {

struct BoundProgram : Program {
  std::vector<std::shared_ptr<Function>> functions;
  std::vector<std::shared_ptr<OpenView>> open_views;  // They keep `views` open.
};

// Start or Restore comes next.
absl::StatusOr<std::shared_ptr<Run>> CreateRun(
    std::shared_ptr<const BoundProgram> program);

}  // namespace tfsnap

#endif  // TFSNAP_BINDING_PROGRAM_H_
