// Leaving Python's interpreter for the core, and coming back with its errors.
#ifndef TFSNAP_BINDING_INTERPRETER_H_
#define TFSNAP_BINDING_INTERPRETER_H_

#include <nanobind/nanobind.h>

#include <optional>
#include <utility>

#include "core/base/status.h"

namespace tfsnap {

namespace nb = nanobind;

// Lets other threads run Python, for as long as it lives.
class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) {}
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;

 private:
  PyThreadState* const thread_;
};

// Raises npsnap's error for a status that is not OK. What a signal's handler
// has raised on this thread meanwhile comes first.
void Check(const absl::Status& status);

template <typename T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Runs a call of the core without the interpreter's lock, and checks its
// result.
template <typename Call>
auto InCore(const Call& call) {
  return Check([&] {
    const Unlocked unlocked;
    return call();
  }());
}

// Has the next Check on the main thread raise an error, and ends its waits.
void RaiseAfterCall(nb::handle error);

// Bytes that may not be UTF-8.
nb::str AsText(absl::string_view bytes);
inline nb::bytes AsBytes(absl::string_view bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}
inline std::string AsString(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

}  // namespace tfsnap

#endif  // TFSNAP_BINDING_INTERPRETER_H_
