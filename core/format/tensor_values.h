// Between an array and the payload of its record.
#ifndef TFSNAP_CORE_FORMAT_TENSOR_VALUES_H_
#define TFSNAP_CORE_FORMAT_TENSOR_VALUES_H_

#include <string>

#include "core/base/array.h"
#include "core/format/tensor_wire.h"

namespace tfsnap {

// Writes a tensor's values at an index of an array's `data`. They are plain or
// strings.
absl::Status PutValues(const WireTensor& wire, char* data, int64_t index);

// A tensor of any type.
absl::StatusOr<Array> DecodeArray(const WireTensor& wire);

// The bytes of a tensor's plain values. `holder` keeps them if they had to be
// decoded.
absl::StatusOr<absl::string_view> PlainValues(const WireTensor& wire,
                                              Array* holder);

// Appends the payload for an array whose values are plain or strings.
void PutArray(const Array& array, std::string* out);
// Appends the message that a variant is stored as. Its parts are such arrays.
void PutVariant(absl::string_view type_name, absl::Span<const Array> parts,
                std::string* out);

// Of what PutVariant appends.
size_t VariantSize(absl::string_view type_name, absl::Span<const Array> parts);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_TENSOR_VALUES_H_
