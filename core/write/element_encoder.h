// Arrays to records, byte for byte as stock can read them.
#ifndef TFSNAP_CORE_WRITE_ELEMENT_ENCODER_H_
#define TFSNAP_CORE_WRITE_ELEMENT_ENCODER_H_

#include <string>
#include <vector>

#include "core/base/array.h"

namespace tfsnap {

// The records of one element. It is reused from element to element.
class EncodedElement {
 public:
  void Clear();
  // Each adds the record of one component.
  absl::Status Add(const Array& array);
  // From its row splits and then its values.
  absl::Status AddRagged(absl::Span<const Array> parts);

  // Clears it, and adds them all.
  absl::Status Encode(absl::Span<const Array> element);

  absl::string_view bytes() const { return bytes_; }
  // For each component: its tokens, or IndexBuilder::kNotTokens.
  const std::vector<int64_t>& tokens() const { return tokens_; }

  // Extends a hash of the elements before this one, which depends neither on
  // the compression nor on where chunks end.
  uint64_t ExtendHash(uint64_t hash) const;

 private:
  size_t BeginRecord();
  absl::Status EndRecord(size_t start, int64_t tokens);

  std::string bytes_;
  std::vector<int64_t> tokens_;
  std::vector<uint32_t> crcs_;
  Arrays parts_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_WRITE_ELEMENT_ENCODER_H_
