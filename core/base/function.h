// A user's function of arrays.
#ifndef TFSNAP_CORE_BASE_FUNCTION_H_
#define TFSNAP_CORE_BASE_FUNCTION_H_

#include "absl/types/span.h"
#include "core/base/array.h"

namespace tfsnap {

// Thread-safe.
class Function {
 public:
  struct Call {
    Arrays arguments;  // One that the function does not use has no type.
    Arrays results;    // They are whole.
    absl::Status status;
  };

  Function(int arguments, int results)
      : arguments(arguments), results(results) {}
  virtual ~Function() = default;

  // Makes the calls, one after another.
  virtual void Run(absl::Span<Call> calls) = 0;
  // How many calls are worth giving to one Run.
  virtual int64_t most_calls() const { return 1; }

  const int arguments, results;  // How many, without what it has captured.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_FUNCTION_H_
