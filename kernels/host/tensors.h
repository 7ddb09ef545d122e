// Between TensorFlow's types and the core's. No value is copied.
#ifndef TFSNAP_KERNELS_HOST_TENSORS_H_
#define TFSNAP_KERNELS_HOST_TENSORS_H_

#include <vector>

#include "core/base/array.h"
#include "core/base/interrupts.h"
#include "tensorflow/core/framework/cancellation.h"
#include "tensorflow/core/framework/partial_tensor_shape.h"
#include "tensorflow/core/framework/tensor.h"

namespace tfsnap {

inline DType AsDType(tensorflow::DataType dtype) {
  return static_cast<DType>(dtype);
}
PartialShape AsPartialShape(const tensorflow::PartialTensorShape& shape);

Array AsArray(tensorflow::Tensor tensor);
Arrays AsArrays(std::vector<tensorflow::Tensor> tensors);
// It is valid only as long as the tensor, and is cheaper to make.
Array ViewOf(const tensorflow::Tensor& tensor);

// The arrays must be whole.
inline const tensorflow::Tensor& AsTensor(const Array& array) {
  return *static_cast<const tensorflow::Tensor*>(array.owner.get());
}
void AppendTensors(const Arrays& arrays, std::vector<tensorflow::Tensor>* out);

// For an IsCancelled argument. `manager` may be null.
inline auto CancelledBy(tensorflow::CancellationManager* manager) {
  return [manager] { return manager && manager->IsCancelled(); };
}

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_HOST_TENSORS_H_
