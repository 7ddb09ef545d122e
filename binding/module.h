// The parts of the module, which python/npsnap/_core.pyi describes.
#ifndef TFSNAP_BINDING_MODULE_H_
#define TFSNAP_BINDING_MODULE_H_

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <optional>

#include "absl/time/time.h"
#include "binding/values.h"
#include "core/helpers/helper.h"
#include "core/helpers/rows.h"

namespace tfsnap {

void DefineViews(nb::module_& module);
void DefineFunctions(nb::module_& module);
void DefineRuns(nb::module_& module);
void DefineWriters(nb::module_& module);

// None is no bound.
inline absl::Duration AsDuration(std::optional<double> seconds) {
  return seconds ? absl::Seconds(*seconds) : absl::InfiniteDuration();
}

// A SentRows::Layout, with the names of the types.
using NamedLayout = std::vector<std::tuple<std::string, int, int>>;
SentRows::Layout AsLayout(const NamedLayout& named);

HelperProgram AsHelperProgram(const std::vector<nb::bytes>& command,
                              const nb::bytes& job);

}  // namespace tfsnap

#endif  // TFSNAP_BINDING_MODULE_H_
