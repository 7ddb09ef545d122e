// The wire format of protocol buffers, as far as snapshots need it.
#ifndef TFSNAP_CORE_FORMAT_PROTO_WIRE_H_
#define TFSNAP_CORE_FORMAT_PROTO_WIRE_H_

#include <string>

#include "core/base/coding.h"

namespace tfsnap {

// Calls visit(field number, integer value, bytes value) for each field. False
// if the message is malformed, or if a visit gives false.
template <typename Visit>
bool ForEachField(absl::string_view message, Visit visit) {
  ByteReader in(message);
  while (!in.empty()) {
    const uint64_t tag = in.Varint();
    uint64_t number = 0;
    absl::string_view bytes;
    switch (tag & 7) {
      case 0:
        number = in.Varint();
        break;
      case 1:
        in.Bytes(8);
        break;
      case 2:
        bytes = in.Sized();
        break;
      case 5:
        in.Bytes(4);
        break;
      default:
        return false;
    }
    if (!in.ok() || !visit(tag >> 3, number, bytes)) return false;
  }
  return true;
}

// Appends a field of bytes, whose number is below 16.
inline void PutField(int number, absl::string_view bytes, std::string* out) {
  out->push_back(number << 3 | 2);
  PutVarint(out, bytes.size());
  out->append(bytes.data(), bytes.size());
}

// Of such a field.
inline size_t FieldSize(size_t bytes) { return 1 + VarintSize(bytes) + bytes; }

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_PROTO_WIRE_H_
