#include "kernels/host/tensors.h"

namespace tfsnap {

using tensorflow::Tensor;

PartialShape AsPartialShape(const tensorflow::PartialTensorShape& shape) {
  if (shape.unknown_rank()) return PartialShape();
  const auto sizes = shape.dim_sizes();
  return PartialShape(Dims(sizes.begin(), sizes.end()));
}

Array ViewOf(const Tensor& tensor) {
  Array array;
  array.dtype = AsDType(tensor.dtype());
  for (int d = 0; d < tensor.dims(); ++d)
    array.shape.push_back(tensor.dim_size(d));
  array.data = static_cast<char*>(tensor.data());
  return array;
}

Array AsArray(Tensor tensor) {
  Array array = ViewOf(tensor);
  array.owner = std::make_shared<Tensor>(std::move(tensor));
  array.is_whole = true;
  return array;
}

Arrays AsArrays(std::vector<Tensor> tensors) {
  Arrays arrays;
  arrays.reserve(tensors.size());
  for (Tensor& tensor : tensors) arrays.push_back(AsArray(std::move(tensor)));
  return arrays;
}

void AppendTensors(const Arrays& arrays, std::vector<Tensor>* out) {
  out->reserve(out->size() + arrays.size());
  for (const Array& array : arrays) out->push_back(AsTensor(array));
}

}  // namespace tfsnap
