#include "core/images/pixel_pass.h"

#include <algorithm>
#include <cmath>

#include "core/base/size_of.h"

namespace tfsnap {
namespace {

// A pass keeps some bytes for each row and column, and counts them in 32 bits.
constexpr int64_t kMostAlongAxis = 1 << 20, kMostChannels = 1 << 10;

absl::Status DoesNotFit(absl::string_view step) {
  return InvalidArgument("This ", step,
                         " does not fit one pass over the pixels.");
}

}  // namespace

PixelPass::PixelPass(const Array& image)
    : pixels_(image.data),
      has_floats_(image.dtype == DType::kFloat32),
      width_(image.shape[kX]),
      channels_(image.shape[2]) {
  for (const Axis axis : {kY, kX}) {
    taps_[axis].reserve(image.shape[axis]);
    for (int32_t i = 0; i < image.shape[axis]; ++i)
      taps_[axis].push_back({i, i, 0});
  }
}

absl::StatusOr<PixelPass> PixelPass::Of(const Array& image) {
  if ((image.dtype != DType::kFloat32 && image.dtype != DType::kUint8) ||
      image.shape.rank() != 3 ||
      std::max(image.shape[kY], image.shape[kX]) > kMostAlongAxis ||
      image.shape[2] > kMostChannels)
    return DoesNotFit("image");
  return PixelPass(image);
}

absl::Status PixelPass::Crop(Axis axis, int64_t begin, int64_t size) {
  std::vector<Tap>& taps = taps_[axis];
  if (begin < 0 || begin > SizeOf(taps) || size < -1 ||
      size > SizeOf(taps) - begin)
    return DoesNotFit("crop");
  taps.erase(taps.begin(), taps.begin() + begin);
  if (size >= 0) taps.resize(size);
  return absl::OkStatus();
}

absl::Status PixelPass::Pad(Axis axis, int64_t before, int64_t after,
                            Padding padding) {
  const std::vector<Tap>& taps = taps_[axis];
  const int64_t size = taps.size(), edge = padding == Padding::kReflect;
  const bool has_zeros = padding == Padding::kZeros;
  if (std::min(before, after) < 0 ||
      std::max(before, after) > (has_zeros ? kMostAlongAxis : size - edge) ||
      before + size + after > kMostAlongAxis ||
      (has_zeros && (is_resized_ || !before_resize_.empty())))
    return DoesNotFit("padding");
  std::vector<Tap> padded(before + size + after, Tap{-1, -1, 0});
  std::copy(taps.begin(), taps.end(), padded.begin() + before);
  if (!has_zeros) {
    std::reverse_copy(taps.begin() + edge, taps.begin() + edge + before,
                      padded.begin());
    std::copy_n(taps.rbegin() + edge, after, padded.end() - after);
  }
  taps_[axis] = std::move(padded);
  return absl::OkStatus();
}

void PixelPass::Flip(Axis axis) {
  std::reverse(taps_[axis].begin(), taps_[axis].end());
}

absl::Status PixelPass::Resize(int64_t height, int64_t width) {
  if (is_resized_ || shape().count() == 0 || std::min(height, width) < 1 ||
      std::max(height, width) > kMostAlongAxis)
    return DoesNotFit("resize");
  // The weights would be 0, but an infinite neighbour would still count.
  if (height == SizeOf(taps_[kY]) && width == SizeOf(taps_[kX]))
    return absl::OkStatus();
  is_resized_ = true;
  for (const Axis axis : {kY, kX}) {
    const std::vector<Tap> old = std::move(taps_[axis]);
    const int64_t size = axis == kY ? height : width, last = SizeOf(old) - 1;
    const float scale = old.size() / static_cast<float>(size);
    taps_[axis].resize(size);
    for (int64_t i = 0; i < size; ++i) {
      const float at = (i + 0.5f) * scale - 0.5f, floor = std::floor(at);
      taps_[axis][i] = {old[std::clamp<int64_t>(floor, 0, last)].low,
                        old[std::clamp<int64_t>(std::ceil(at), 0, last)].low,
                        at - floor};
    }
  }
  return absl::OkStatus();
}

absl::Status PixelPass::Apply(Operation operation,
                              absl::Span<const float> operands) {
  if (operands.size() != 1 && SizeOf(operands) != channels_)
    return DoesNotFit("operand");
  (is_resized_ ? after_resize_ : before_resize_)
      .push_back({operation, {operands.begin(), operands.end()}});
  return absl::OkStatus();
}

Shape PixelPass::shape() const {
  return {SizeOf(taps_[kY]), SizeOf(taps_[kX]), channels_};
}

}  // namespace tfsnap
