#include "kernels/slices/slice_value.h"

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/coding.h"
#include "core/format/crc32c.h"
#include "tensorflow/core/util/saved_tensor_slice.pb.h"

namespace tfsnap {
namespace {

using tensorflow::Tensor;

// "4 5 0,2:-" is rows 0 and 1 of a 4 by 5 tensor; "" is all of `tensor`.
bool ParseSpec(std::string_view spec, const Tensor& tensor, SliceEntry* entry) {
  if (spec.empty()) {
    for (int64_t size : tensor.shape().dim_sizes())
      entry->dims.push_back({size, 0, -1});
    return true;
  }
  const std::vector<std::string_view> words =
      absl::StrSplit(spec, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  if (words.size() < 2) return false;
  const std::vector<std::string_view> extents =
      absl::StrSplit(words.back(), ':');
  if (extents.size() != words.size() - 1) return false;
  for (size_t d = 0; d < extents.size(); ++d) {
    SliceEntry::Dim& dim = entry->dims.emplace_back(SliceEntry::Dim{0, 0, -1});
    const std::pair<std::string_view, std::string_view> range =
        absl::StrSplit(extents[d], absl::MaxSplits(',', 1));
    if (!absl::SimpleAtoi(words[d], &dim.size) ||
        (extents[d] != "-" &&
         !(absl::SimpleAtoi(range.first, &dim.start) &&
           absl::SimpleAtoi(range.second, &dim.length) && dim.length > 0))) {
      return false;
    }
  }
  return entry->Valid();
}

std::string FieldStart(int field, size_t size) {
  std::string start(1, field << 3 | 2);
  PutVarint(&start, size);
  return start;
}

// Each of these stops short of a value that is too large, and says its size.
template <typename T>
int64_t PutVarints(const Tensor& tensor, std::string* out) {
  const absl::Span<const T> values(static_cast<const T*>(tensor.data()),
                                   tensor.NumElements());
  int64_t size = 0;
  for (const T value : values) size += VarintSize(static_cast<int64_t>(value));
  if (size > kMaxSliceValue) return size;
  out->reserve(size);
  for (const T value : values) PutVarint(out, static_cast<int64_t>(value));
  return size;
}

int64_t PutStrings(const Tensor& tensor, int field, std::string* out) {
  const auto strings = tensor.flat<tensorflow::tstring>();
  int64_t size = 0;
  for (int64_t i = 0; i < strings.size(); ++i) {
    size += 1 + VarintSize(strings(i).size()) + strings(i).size();
  }
  for (int64_t i = 0; size <= kMaxSliceValue && i < strings.size(); ++i) {
    absl::StrAppend(out, FieldStart(field, strings(i).size()),
                    std::string_view(strings(i)));
  }
  return size;
}

// Sets the value's body, and returns the start of the TensorProto before it.
absl::StatusOr<std::string> EncodeValues(const Tensor& tensor,
                                         SliceValue* value, int64_t* size) {
  const auto in_place = [&](int field) {
    value->in_place = tensor.tensor_data();
    return FieldStart(field, *size = value->in_place.size());
  };
  const auto varints = [&](int field, auto type) {
    return FieldStart(
        field, *size = PutVarints<decltype(type)>(tensor, &value->converted));
  };
  switch (tensor.dtype()) {
    case tensorflow::DT_FLOAT:
      return in_place(5);
    case tensorflow::DT_DOUBLE:
      return in_place(6);
    case tensorflow::DT_COMPLEX64:
      return in_place(9);
    case tensorflow::DT_BOOL:
      return in_place(11);
    case tensorflow::DT_COMPLEX128:
      return in_place(12);
    case tensorflow::DT_INT8:
    case tensorflow::DT_QINT8:
      return varints(7, int8_t{});
    case tensorflow::DT_UINT8:
    case tensorflow::DT_QUINT8:
      return varints(7, uint8_t{});
    case tensorflow::DT_INT16:
      return varints(7, int16_t{});
    case tensorflow::DT_UINT16:
      return varints(7, uint16_t{});
    case tensorflow::DT_INT32:
    case tensorflow::DT_QINT32:
      return varints(7, int32_t{});
    case tensorflow::DT_INT64:
      return varints(10, int64_t{});
    case tensorflow::DT_HALF:
      return varints(13, uint16_t{});
    case tensorflow::DT_STRING:
      *size = PutStrings(tensor, 8, &value->converted);
      return "";
    default:
      return BadSlice(
          value->entry.name,
          absl::StrCat("a V1 checkpoint cannot hold ",
                       tensorflow::DataTypeString(tensor.dtype()),
                       ". Cast it, or bitcast it to a signed integer type"));
  }
}

}  // namespace

absl::Status BadSlice(std::string_view name, std::string_view problem) {
  return InvalidArgument("Cannot append \"", absl::Utf8SafeCEscape(name),
                         "\": ", problem, ".");
}

tensorflow::TensorSlice SliceOf(const SliceEntry& entry) {
  tensorflow::TensorSlice slice(entry.dims.size());
  for (size_t d = 0; d < entry.dims.size(); ++d) {
    slice.set_start(d, entry.dims[d].start);
    slice.set_length(d, entry.dims[d].length);
  }
  return slice;
}

absl::StatusOr<SliceValue> EncodeSlice(std::string name, std::string_view spec,
                                       const Tensor& tensor) {
  SliceValue value;
  SliceEntry& entry = value.entry;
  entry.name = name;
  entry.dtype = tensor.dtype();
  // A reader parses the name as a protocol buffer's string.
  tensorflow::SavedSlice named;
  if (!named.ParseFromString(FieldStart(1, name.size()) + name)) {
    return BadSlice(absl::CHexEscape(name), "its name is not UTF-8");
  }
  if (!ParseSpec(spec, tensor, &entry)) {
    return BadSlice(
        name,
        absl::StrCat(
            "\"", absl::CHexEscape(spec),
            "\" is not a shape and a slice within it. Write \"4 5 0,2:-\" for "
            "the first two rows of a 4 by 5 tensor, or \"\" for a whole one"));
  }
  std::vector<int64_t> shape;
  for (const auto& dim : entry.dims)
    shape.push_back(dim.length < 0 ? dim.size : dim.length);
  if (absl::MakeConstSpan(shape) !=
      absl::MakeConstSpan(tensor.shape().dim_sizes())) {
    return BadSlice(
        name, absl::StrCat("the slice \"", spec, "\" has the shape [",
                           absl::StrJoin(shape, ","), "], and the data has ",
                           tensor.shape().DebugString()));
  }
  int64_t size = 0;
  TFSNAP_ASSIGN(std::string values, EncodeValues(tensor, &value, &size));
  SliceOf(entry).AsProto(named.mutable_slice());
  const std::string slice =
      named.SerializeAsString() + FieldStart(3, values.size() + size) + values;
  value.head = FieldStart(2, slice.size() + size) + slice;
  entry.value_size = value.head.size() + size;
  if (entry.value_size > kMaxSliceValue) {
    return BadSlice(name,
                    absl::StrCat("the slice takes ", entry.value_size,
                                 " bytes, and a V1 checkpoint holds under 2 "
                                 "GiB in each. Append it as several slices"));
  }
  entry.value_crc = Crc32c(value.body(), Crc32c(value.head));
  return value;
}

}  // namespace tfsnap
