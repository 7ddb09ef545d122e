// Between the core's arrays and Python's values, which are these:
//
//   plain values   a NumPy array, or a NumPy scalar
//   strings        bytes, or an array of objects that are bytes
//   variants       a tuple of the parts, or an array of objects that are such
#ifndef TFSNAP_BINDING_VALUES_H_
#define TFSNAP_BINDING_VALUES_H_

#include <string>

#include "binding/interpreter.h"
#include "core/base/array.h"

namespace tfsnap {

void ImportNumPy();

// No plain value is copied, unless something else holds its memory too. So the
// caller may write to what it gets.
nb::list AsValues(Arrays element);

// The element in some records.
nb::list DecodeElement(absl::string_view records);

// A copy. A list stands for a sparse array's three parts.
Array AsArray(nb::handle value);
// The same, but that plain values are not copied, and so must outlive it.
Array ViewOf(nb::handle value);

DType AsDType(const std::string& name);

}  // namespace tfsnap

#endif  // TFSNAP_BINDING_VALUES_H_
