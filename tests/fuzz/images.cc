// The header of a JPEG, and any steps of a pass over pixels.
#include "core/base/coding.h"
#include "core/images/jpeg_size.h"
#include "core/images/pixel_pass.h"
#include "tests/fuzz/targets.h"

namespace tfsnap {
namespace {

void JpegSizes(absl::string_view input) {
  if (const auto size = SizeOfPlainJpeg(input))
    Expect(size->height > 0 && size->width > 0 &&
           input.find("\xff\xd9") != input.npos);
}

// With no arithmetic but for a bound, each value lies within the image's range.
void PixelPasses(absl::string_view input) {
  ByteReader in(input);
  const auto next = [&](int below) -> int64_t {
    return in.Fixed<uint8_t>() % below;
  };
  const Shape shape = {next(20), next(40), next(7)};
  std::vector<char> pixels(shape.count(), 9);
  PixelPass pass =
      *PixelPass::Of({DType::kUint8, shape, pixels.data(), nullptr});
  for (int steps = 0; steps < 8 && !in.empty(); ++steps) {
    const auto axis = static_cast<PixelPass::Axis>(next(2));
    const int64_t step = next(7), first = next(20) - 1, second = next(20) - 1;
    absl::Status status;
    if (step < 3)
      status =
          pass.Pad(axis, first, second, static_cast<PixelPass::Padding>(step));
    if (step == 3) status = pass.Crop(axis, first, second);
    if (step == 4) status = pass.Resize(first, second);
    if (step == 5)
      status = pass.Apply(PixelPass::Operation::kMinimum,
                          std::vector<float>(first + 1, 9));
    if (step == 6) pass.Flip(axis);
    Expect(status.ok() || absl::IsInvalidArgument(status));
  }
  std::vector<float> out(pass.shape().count(), -1);
  pass.Write(DType::kFloat32, reinterpret_cast<char*>(out.data()));
  for (const float value : out) Expect(value >= 0 && value <= 9);
}

}  // namespace

std::vector<FuzzTarget> ImageTargets() {
  using std::string_literals::operator""s;
  return {
      {"jpeg_sizes",
       JpegSizes,
       {"\xff\xd8\xff\xc0\0\x0b\x08\0\x02\0\x07\x01\x01\x11\0\xff\xda\0\x03\x01\xff\xd0\xff\xd9"s}},
      {"pixel_passes",
       PixelPasses,
       {"\x05\x09\x03\1\0\3\4\0\5\1\1\1\4\x0a\x0b\1\3\2\5"s}}};
}

}  // namespace tfsnap
