#include "core/base/dtype.h"

#include <iterator>

#include "core/base/host.h"

namespace tfsnap {

namespace {

struct TypeInfo {
  const char* name;
  size_t plain_bytes;  // 0 if the host says how a value is held.
  bool is_integer = false;
};

// By number.
constexpr TypeInfo kTypes[] = {{"an unknown type", 0},
                               {"float32", 4},
                               {"float64", 8},
                               {"int32", 4, true},
                               {"uint8", 1, true},
                               {"int16", 2, true},
                               {"int8", 1, true},
                               {"string", 0},
                               {"complex64", 8},
                               {"int64", 8, true},
                               {"bool", 1},
                               {"qint8", 1},
                               {"quint8", 1},
                               {"qint32", 4},
                               {"bfloat16", 2},
                               {"qint16", 2},
                               {"quint16", 2},
                               {"uint16", 2, true},
                               {"complex128", 16},
                               {"float16", 2},
                               {"resource", 0},
                               {"variant", 0},
                               {"uint32", 4, true},
                               {"uint64", 8, true},
                               {"float8_e5m2", 1},
                               {"float8_e4m3fn", 1},
                               {"float8_e4m3fnuz", 1},
                               {"float8_e4m3b11fnuz", 1},
                               {"float8_e5m2fnuz", 1},
                               {"int4", 1},
                               {"uint4", 1},
                               {"int2", 1},
                               {"uint2", 1},
                               {"float4_e2m1fn", 1}};

const TypeInfo& InfoOf(DType dtype) {
  const auto number = static_cast<size_t>(dtype);
  return kTypes[number < std::size(kTypes) ? number : 0];
}

}  // namespace

absl::string_view NameOf(DType dtype) { return InfoOf(dtype).name; }

std::optional<DType> DTypeNamed(absl::string_view name) {
  for (size_t number = 1; number < std::size(kTypes); ++number) {
    if (name == kTypes[number].name) return static_cast<DType>(number);
  }
  return std::nullopt;
}

bool IsPlain(DType dtype) { return InfoOf(dtype).plain_bytes > 0; }

bool IsTokenType(DType dtype) { return InfoOf(dtype).is_integer; }

size_t ValueBytes(DType dtype) {
  const size_t bytes = InfoOf(dtype).plain_bytes;
  return bytes ? bytes : host::ObjectBytes(dtype);
}

}  // namespace tfsnap
