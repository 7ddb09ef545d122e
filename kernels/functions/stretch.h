// Some ops of a function, which are run by calling their kernels in turn. That
// spares each row the cost of TensorFlow's executor.
#ifndef TFSNAP_KERNELS_FUNCTIONS_STRETCH_H_
#define TFSNAP_KERNELS_FUNCTIONS_STRETCH_H_

#include <functional>
#include <memory>
#include <vector>

#include "kernels/common/dataset_support.h"

namespace tfsnap {

// ops/function_ops.cc describes its attributes and its registers.
class Stretch {
 public:
  // `arguments` are the types of the first registers.
  static absl::StatusOr<std::unique_ptr<Stretch>> Of(
      OpKernelConstruction* ctx, tensorflow::DataTypeVector arguments);

  // The registers that it gives.
  const std::vector<int>& returned() const { return returned_; }
  tensorflow::DataType type_of(int number) const { return types_[number]; }

  // Runs it on one thread, for one row after another.
  class Frame {
   public:
    // `ctx` is that of the op which runs the stretch.
    Frame(const Stretch& stretch, OpKernelContext* ctx);

    // The arguments' registers must be filled. A returned one that is filled
    // too is a place which its op may write to.
    absl::Status Run();
    std::vector<Tensor> registers;

   private:
    const Stretch& stretch_;
    std::vector<Tensor> inputs_;
    std::vector<tensorflow::TensorValue> values_;
    std::vector<tensorflow::AllocatorAttributes> attributes_;
    std::function<void(std::function<void()>)> runner_ = [](const auto& run) {
      run();
    };
    OpKernelContext::Params params_;
  };

  // Whether the op of a register can write to such a place.
  bool WritesInPlace(int number) const;

 private:
  struct Wire {
    int from;
    bool is_last = false;  // Whether nothing reads the register afterwards.
  };
  struct Step {
    std::unique_ptr<tensorflow::OpKernel> kernel;
    std::vector<Wire> inputs;
    int first_output;
    bool writes_in_place;
  };

  absl::Status AddStep(OpKernelConstruction* ctx, tensorflow::NodeDef node,
                       absl::Span<const int>* wires);

  std::vector<Step> steps_;
  tensorflow::DataTypeVector types_;  // By register.
  std::vector<int> returned_;
  size_t most_inputs_ = 0, most_outputs_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_FUNCTIONS_STRETCH_H_
