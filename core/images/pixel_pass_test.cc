#include "core/images/pixel_pass.h"

#include <numeric>

#include "core/testing/checks.h"

namespace tfsnap {
namespace {

using Floats = std::vector<float>;
using Padding = PixelPass::Padding;

// Its values count up from 1.
class Picture {
 public:
  explicit Picture(Shape shape) : bytes_(shape.count()) {
    std::iota(bytes_.begin(), bytes_.end(), 1);
    pass_.emplace(
        Must(PixelPass::Of({DType::kUint8, shape, bytes_.data(), nullptr})));
  }
  PixelPass* operator->() { return &*pass_; }
  Floats Written() const {
    Floats out(pass_->shape().count());
    pass_->Write(DType::kFloat32, reinterpret_cast<char*>(out.data()));
    return out;
  }

 private:
  std::vector<char> bytes_;
  std::optional<PixelPass> pass_;
};

TEST(PixelPass, PadsCropsAndFlips) {
  Picture picture({2, 2, 1});
  Must(picture->Pad(PixelPass::kX, 1, 1, Padding::kZeros));
  Must(picture->Pad(PixelPass::kY, 1, 0, Padding::kReflect));
  Must(picture->Crop(PixelPass::kX, 1, -1));
  picture->Flip(PixelPass::kX);
  EXPECT_EQ(picture.Written(), (Floats{0, 4, 3, 0, 2, 1, 0, 4, 3}));
}

TEST(PixelPass, CalculatesForEachChannelAroundAResize) {
  Picture picture({1, 2, 5});
  Must(picture->Apply(PixelPass::Operation::kMultiply, {4}));
  Must(picture->Resize(1, 1));
  Must(picture->Apply(PixelPass::Operation::kSubtract, {0, 0, 0, 0, 30}));
  EXPECT_EQ(picture.Written(), (Floats{14, 18, 22, 26, 0}));
}

TEST(PixelPass, ACropOfOnlyPadding) {
  Picture picture({1, 1, 3});
  Must(picture->Pad(PixelPass::kX, 2, 0, Padding::kZeros));
  Must(picture->Crop(PixelPass::kX, 0, 1));
  EXPECT_EQ(picture.Written(), Floats(3));
}

TEST(PixelPass, RefusesWhatDoesNotFit) {
  Picture picture({2, 2, 3});
  EXPECT_FALSE(picture->Crop(PixelPass::kY, 1, 2).ok());
  EXPECT_FALSE(picture->Pad(PixelPass::kY, 2, 0, Padding::kReflect).ok());
  EXPECT_FALSE(picture->Apply(PixelPass::Operation::kAdd, {1, 2}).ok());
  Must(picture->Resize(3, 3));
  EXPECT_FALSE(picture->Resize(4, 4).ok());
  EXPECT_FALSE(picture->Pad(PixelPass::kY, 1, 0, Padding::kZeros).ok());
}

}  // namespace
}  // namespace tfsnap
