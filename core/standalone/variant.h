// What a variant holds in a host that brings no arrays of its own. A string
// there is a std::string.
#ifndef TFSNAP_CORE_STANDALONE_VARIANT_H_
#define TFSNAP_CORE_STANDALONE_VARIANT_H_

#include <memory>
#include <string>

#include "core/base/array.h"

namespace tfsnap {

// It never changes, so copies share it. Null until a value is written.
struct VariantValue {
  std::string type_name;
  Arrays parts;  // Their values are plain or strings.
};
using Variant = std::shared_ptr<const VariantValue>;

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STANDALONE_VARIANT_H_
