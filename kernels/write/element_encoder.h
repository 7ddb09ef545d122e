// Tensors to records, byte for byte as stock TensorFlow can read them.
#ifndef TFSNAP_KERNELS_WRITE_ELEMENT_ENCODER_H_
#define TFSNAP_KERNELS_WRITE_ELEMENT_ENCODER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/format/status.h"
#include "tensorflow/core/framework/tensor.h"

namespace tfsnap {

// The records of one element; reused from element to element.
class EncodedElement {
 public:
  absl::Status Encode(const std::vector<tensorflow::Tensor>& element);
  // The element that `from_tensor_slices` has at `row`, without its tensors.
  absl::Status EncodeRow(const std::vector<tensorflow::Tensor>& columns,
                         int64_t row);

  std::string_view bytes() const { return bytes_; }
  // For each component: its tokens, or IndexBuilder::kNotTokens.
  const std::vector<int64_t>& tokens() const { return tokens_; }
  // Extends a hash of the elements before this one, which depends neither on
  // the compression nor on where chunks end.
  uint64_t ExtendHash(uint64_t hash) const;

 private:
  // The tensors whole, if `row` is negative.
  absl::Status Put(const std::vector<tensorflow::Tensor>& tensors, int64_t row);

  std::string bytes_;
  std::vector<int64_t> tokens_;
  std::vector<uint32_t> crcs_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_WRITE_ELEMENT_ENCODER_H_
