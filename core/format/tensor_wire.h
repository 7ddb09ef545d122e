// The wire format of TensorProto, read and written without copying the values.
#ifndef TFSNAP_CORE_FORMAT_TENSOR_WIRE_H_
#define TFSNAP_CORE_FORMAT_TENSOR_WIRE_H_

#include <array>
#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/base/dtype.h"
#include "core/base/shape.h"
#include "core/base/status.h"

namespace tfsnap {

inline constexpr absl::string_view kRaggedTypeName = "RaggedTensorVariant";

struct WireTensor {
  DType dtype = DType::kInvalid;
  Dims dims;
  int64_t count = 1;          // The product of dims.
  absl::string_view content;  // The tensor_content field.
  bool typed = false;         // The values are in a field such as int_val.

  absl::string_view proto;  // All of the above, encoded.
};

// A ragged tensor's row splits, outermost first, and then its values.
using WireRagged = absl::InlinedVector<WireTensor, 2>;

// A sparse tensor's indices, values and dense shape.
using WireSparse = std::array<WireTensor, 3>;

absl::Status MalformedTensor();
absl::Status TensorTooLarge();

// Each returns false if the bytes are malformed.
bool ParseTensor(absl::string_view proto, WireTensor* tensor);
// Also false if `variant` is anything but a scalar that holds a ragged tensor.
bool ParseRagged(const WireTensor& variant, WireRagged* ragged);
// Also false if `variant` is anything but one serialised sparse tensor.
bool ParseSparse(const WireTensor& variant, WireSparse* sparse);
// A ragged tensor's row that is a vector of plain values.
struct WireVector {
  DType dtype;
  int64_t count;
  absl::string_view values;
};
// A short cut for such a row as we write it. It gives false for all else,
// whether malformed or not.
bool ParseRaggedVector(absl::string_view proto, WireVector* vector);
// Splits a string tensor's content: all the lengths, and then all the bytes.
bool ParseStrings(const WireTensor& tensor,
                  absl::InlinedVector<absl::string_view, 4>* strings);

// Finds the integer vector that `pack` would take from this component: the
// tensor itself, or the only tensor in a ragged one.
bool ParseTokens(absl::string_view proto, WireTensor* tokens);

// Appends all of a TensorProto that comes before its `content_size` bytes.
void PutTensorHeader(DType dtype, absl::Span<const int64_t> dims,
                     size_t content_size, std::string* out);

// Of that header and the content.
size_t TensorSize(DType dtype, absl::Span<const int64_t> dims,
                  size_t content_size);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_TENSOR_WIRE_H_
