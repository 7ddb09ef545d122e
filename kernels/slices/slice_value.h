// A slice as a V1 checkpoint holds it. An append encodes it once, so that a
// merge only copies bytes.
#ifndef TFSNAP_KERNELS_SLICES_SLICE_VALUE_H_
#define TFSNAP_KERNELS_SLICES_SLICE_VALUE_H_

#include <string>
#include <string_view>

#include "core/format/slice_frame.h"
#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/framework/tensor_slice.h"

namespace tfsnap {

// A SavedTensorSlices message: `head` and then body().
struct SliceValue {
  SliceEntry entry;
  std::string head;
  std::string converted;      // The values, if the format spells them out.
  std::string_view in_place;  // Otherwise the tensor's own bytes.

  std::string_view body() const {
    return converted.empty() ? in_place : converted;
  }
};

// Checks a tensor against its `SaveSlices` spec. It must outlive the result.
absl::StatusOr<SliceValue> EncodeSlice(std::string name, std::string_view spec,
                                       const tensorflow::Tensor& tensor);

tensorflow::TensorSlice SliceOf(const SliceEntry& entry);

// InvalidArgument, naming the tensor.
absl::Status BadSlice(std::string_view name, std::string_view problem);

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_SLICES_SLICE_VALUE_H_
