// Crops, pads, flips, resizes and arithmetic on a picture, as one pass over it.
//
// A step only notes where each pixel will come from, or what is to be done to
// it. Write then works on one line at a time, which stays in the cache. Each
// value goes through the same float operations as it would step by step.
#ifndef TFSNAP_CORE_IMAGES_PIXEL_PASS_H_
#define TFSNAP_CORE_IMAGES_PIXEL_PASS_H_

#include <array>
#include <vector>

#include "core/base/array.h"

namespace tfsnap {

// A step that fails may still be one that is valid, but does not fit one pass.
class PixelPass {
 public:
  enum Axis { kY, kX };
  enum class Padding { kZeros, kReflect, kSymmetric };
  enum class Operation {
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kMaximum,
    kMinimum
  };

  // The image has a height, a width and channels, of uint8 or float32. It must
  // outlive the pass.
  static absl::StatusOr<PixelPass> Of(const Array& image);

  // A size of -1 takes all the rest.
  absl::Status Crop(Axis axis, int64_t begin, int64_t size);
  // Zeros must come before any resize or arithmetic.
  absl::Status Pad(Axis axis, int64_t before, int64_t after, Padding padding);
  void Flip(Axis axis);
  // Bilinear, with the pixels' centres at halves. There can be only one.
  absl::Status Resize(int64_t height, int64_t width);
  // With one operand for all channels, or one for each.
  absl::Status Apply(Operation operation, absl::Span<const float> operands);

  Shape shape() const;
  // As float32, or as uint8 if the steps have only moved such values.
  void Write(DType dtype, char* out) const;

 private:
  // Where a row or a column comes from: between two of the image's. -1 stands
  // for zeros.
  struct Tap {
    int32_t low, high;
    float weight;  // Of `high`.
  };
  struct Arithmetic {
    Operation operation;
    std::vector<float> operands;
  };
  class Lines;

  explicit PixelPass(const Array& image);

  const char* pixels_;
  bool has_floats_, is_resized_ = false;
  int64_t width_, channels_;
  std::array<std::vector<Tap>, 2> taps_;  // By axis.
  std::vector<Arithmetic> before_resize_, after_resize_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_IMAGES_PIXEL_PASS_H_
