// A tensor that keeps a shared object alive for as long as Python keeps it.
#ifndef TFSNAP_KERNELS_COMMON_HOLDER_H_
#define TFSNAP_KERNELS_COMMON_HOLDER_H_

#include <memory>
#include <string>

#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/framework/variant.h"
#include "tensorflow/core/framework/variant_encode_decode.h"

namespace tfsnap {

struct Holder {
  std::string TypeName() const { return "tfsnap::Holder"; }
  void Encode(tensorflow::VariantTensorData*) const {}
  bool Decode(const tensorflow::VariantTensorData&) { return false; }

  std::shared_ptr<void> object;
};

inline tensorflow::Tensor HolderOf(std::shared_ptr<void> object) {
  tensorflow::Tensor tensor(tensorflow::DT_VARIANT, {});
  tensor.scalar<tensorflow::Variant>()() = Holder{std::move(object)};
  return tensor;
}

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_COMMON_HOLDER_H_
