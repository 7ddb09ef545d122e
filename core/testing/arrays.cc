#include "core/testing/arrays.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "core/base/host.h"
#include "core/base/size_of.h"
#include "core/format/record.h"
#include "core/format/tensor_values.h"
#include "core/standalone/variant.h"
#include "core/testing/must.h"
#include "core/write/element_encoder.h"

namespace tfsnap {
namespace {

std::string ShowValue(const Array& array, int64_t i) {
  switch (array.dtype) {
    case DType::kInt32:
      return absl::StrCat(array.as<int32_t>()[i]);
    case DType::kInt64:
      return absl::StrCat(array.as<int64_t>()[i]);
    case DType::kString:
      return absl::StrCat("'", host::StringAt(array.data, i), "'");
    case DType::kVariant:
      return absl::StrCat("{", Show(array.as<Variant>()[i]->parts), "}");
    default:
      const size_t width = ValueBytes(array.dtype);
      return absl::BytesToHexString(array.plain().substr(i * width, width));
  }
}

}  // namespace

Ints Range(int64_t begin, int64_t end, int64_t step) {
  Ints values;
  for (; begin < end; begin += step) values.push_back(begin);
  return values;
}

Ints Sorted(Ints values) {
  std::sort(values.begin(), values.end());
  return values;
}

Array Vector(const Ints& values) {
  return Int64Array(values, {SizeOf(values)});
}

Array Strings(const std::vector<std::string>& values) {
  Array array = Must(NewArray(DType::kString, {SizeOf(values)}));
  for (size_t i = 0; i < values.size(); ++i)
    host::SetString(array.data, i, values[i]);
  return array;
}

// The values may lie in a record, where they are not aligned.
Ints IntsOf(const Array& array) {
  Ints values(array.shape.count());
  CopyValues(DType::kInt64, array.data, reinterpret_cast<char*>(values.data()),
             values.size());
  return values;
}

std::string Show(const Array& array) {
  std::string text = array.shape.Text();
  for (int64_t i = 0; i < array.shape.count(); ++i)
    absl::StrAppend(&text, i ? "," : " ", ShowValue(array, i));
  return text;
}

std::string Show(const Arrays& arrays) {
  return absl::StrJoin(arrays, "; ", [](std::string* out, const Array& array) {
    *out += Show(array);
  });
}

std::string PayloadOf(const Array& array) {
  EncodedElement element;
  Must(element.Add(array));
  const char* record = element.bytes().data();
  return std::string(NextPayload(&record));
}

absl::StatusOr<Array> FromPayload(absl::string_view payload) {
  WireTensor wire;
  if (!ParseTensor(payload, &wire)) return MalformedTensor();
  return DecodeArray(wire);
}

}  // namespace tfsnap
