// The loops of PixelPass::Write.
#include <algorithm>
#include <cstring>

#include "core/base/size_of.h"
#include "core/images/pixel_pass.h"

namespace tfsnap {
namespace {

// All that has this is compiled once for each set of instructions.
#define TFSNAP_INLINE [[gnu::always_inline]] inline

typedef float Floats4 __attribute__((vector_size(16), aligned(4), may_alias));
typedef float Floats8 __attribute__((vector_size(32), aligned(4), may_alias));

// A line's loops run up to so many values past its end.
constexpr int64_t kSlack = 8;

TFSNAP_INLINE Floats4& At4(float* values) {
  return *reinterpret_cast<Floats4*>(values);
}
TFSNAP_INLINE Floats8& At8(float* values) {
  return *reinterpret_cast<Floats8*>(values);
}

template <typename From, typename To>
TFSNAP_INLINE void Convert(const From* __restrict from, int64_t count,
                           To* __restrict to) {
  constexpr int kAtOnce = 32;  // Compilers vectorise a loop of a fixed length.
  int64_t i = 0;
  for (; i + kAtOnce <= count; i += kAtOnce) {
    for (int j = 0; j < kAtOnce; ++j) to[i + j] = from[i + j];
  }
  for (; i < count; ++i) to[i] = from[i];
}

// `operands` has one for each of the line's values.
TFSNAP_INLINE void Calculate(PixelPass::Operation operation, float* operands,
                             int64_t count, float* line) {
  using Operation = PixelPass::Operation;
#define TFSNAP_FOR_EACH(result)                             \
  for (int64_t i = 0; i < count; i += 8) {                  \
    const Floats8 a = At8(line + i), b = At8(operands + i); \
    At8(line + i) = result;                                 \
  }                                                         \
  return
  switch (operation) {
    case Operation::kAdd:
      TFSNAP_FOR_EACH(a + b);
    case Operation::kSubtract:
      TFSNAP_FOR_EACH(a - b);
    case Operation::kMultiply:
      TFSNAP_FOR_EACH(a * b);
    case Operation::kDivide:
      TFSNAP_FOR_EACH(a / b);
    // A NaN on either side stays one.
    case Operation::kMaximum:
      TFSNAP_FOR_EACH((a < b) | (b != b) ? b : a);
    case Operation::kMinimum:
      TFSNAP_FOR_EACH((a > b) | (b != b) ? b : a);
  }
#undef TFSNAP_FOR_EACH
}

}  // namespace

class PixelPass::Lines {
 public:
  explicit Lines(const PixelPass& pass)
      : pass_(pass),
        channels_(pass.channels_),
        size_(SizeOf(pass.taps_[kX]) * channels_),
        columns_(pass.taps_[kX]) {
    int32_t first = pass.width_, end = 0;
    for (const Tap& tap : columns_) {
      for (const int32_t x : {tap.low, tap.high}) {
        if (x >= 0) first = std::min(first, x), end = std::max(end, x + 1);
      }
    }
    first_ = first * channels_;
    used_ = std::max(end - first, 0) * channels_;
    is_straight_ = !pass.is_resized_;
    for (int64_t x = 0; x < SizeOf(columns_); ++x) {
      Tap& tap = columns_[x];
      is_straight_ &= tap.low == first + x;
      for (int32_t* at : {&tap.low, &tap.high})
        *at = *at < 0 ? used_ : *at * channels_ - first_;
    }
    stride_ = std::max(used_ + channels_, size_) + kSlack;
    memory_.resize(stride_ * (kLines + pass.before_resize_.size() +
                              pass.after_resize_.size()));
    float* operands = line(kLines);
    for (const auto* steps : {&pass.before_resize_, &pass.after_resize_}) {
      for (const Arithmetic& step : *steps) {
        Repeat(step.operands, operands);
        operands += stride_;
      }
    }
  }

  TFSNAP_INLINE void Write(DType dtype, char* out) {
    for (const Tap& row : pass_.taps_[kY]) {
      const float* const made =
          pass_.is_resized_ ? Resized(row) : Moved(row.low);
      if (dtype == DType::kFloat32) {
        std::memcpy(out, made, size_ * sizeof(float));
        out += size_ * sizeof(float);
      } else {
        Convert(made, size_, reinterpret_cast<uint8_t*>(out));
        out += size_;
      }
    }
  }
#if defined(__x86_64__)
  // Without FMA, whose one rounding would give other bits than two.
  __attribute__((target("avx2"))) void WriteWithAvx2(DType dtype, char* out) {
    Write(dtype, out);
  }
#endif

 private:
  enum { kSource, kStretched, kOtherStretched, kResult, kLines };

  float* line(int64_t number) { return &memory_[number * stride_]; }

  void Repeat(const std::vector<float>& operands, float* to) const {
    int64_t filled = std::copy(operands.begin(), operands.end(), to) - to;
    for (; filled < stride_; filled *= 2)
      std::copy_n(to, std::min(filled, stride_ - filled), to + filled);
  }

  TFSNAP_INLINE void CalculateAll(const std::vector<Arithmetic>& steps,
                                  int64_t first_operands, int64_t count,
                                  float* values) {
    for (const Arithmetic& step : steps)
      Calculate(step.operation, line(first_operands++), count, values);
  }

  // The used part of one of the image's rows, and then a pixel of padding.
  TFSNAP_INLINE float* Source(int32_t y) {
    float* const to = line(kSource);
    const int64_t at = y * pass_.width_ * channels_ + first_,
                  read = y < 0 ? 0 : used_;
    if (read && pass_.has_floats_) {
      std::memcpy(to, pass_.pixels_ + at * sizeof(float), read * sizeof(float));
    } else if (read) {
      Convert(reinterpret_cast<const uint8_t*>(pass_.pixels_) + at, read, to);
    }
    std::fill(to + read, to + used_ + channels_ + kSlack, 0.f);
    CalculateAll(pass_.before_resize_, kLines, used_ + channels_, to);
    return to;
  }

  // Here and below, each pixel overwrites what the one before has spilled.
  TFSNAP_INLINE float* Moved(int32_t y) {
    float *const from = Source(y), *to = line(kResult);
    if (is_straight_) return from;
    const int64_t channels = channels_;
    for (const Tap& tap : columns_) {
      for (int64_t c = 0; c < channels; c += 4)
        At4(to + c) = At4(from + tap.low + c);
      to += channels;
    }
    return line(kResult);
  }

  // One of the image's rows at the new width. It keeps `other`, if it has that.
  TFSNAP_INLINE float* Stretched(int32_t y, int32_t other) {
    for (const int i : {0, 1}) {
      if (stretched_[i] == y) return line(kStretched + i);
    }
    const int free = stretched_[0] == other;
    stretched_[free] = y;
    float *const from = Source(y), *to = line(kStretched + free);
    const int64_t channels = channels_;
    for (const Tap tap : columns_) {
      for (int64_t c = 0; c < channels; c += 4) {
        const Floats4 left = At4(from + tap.low + c);
        At4(to + c) = left + (At4(from + tap.high + c) - left) * tap.weight;
      }
      to += channels;
    }
    return line(kStretched + free);
  }

  TFSNAP_INLINE float* Resized(Tap row) {
    float *const top = Stretched(row.low, row.high),
                 *const bottom = Stretched(row.high, row.low),
                 *const to = line(kResult);
    for (int64_t i = 0, size = size_; i < size; i += 8)
      At8(to + i) =
          At8(top + i) + (At8(bottom + i) - At8(top + i)) * row.weight;
    CalculateAll(pass_.after_resize_, kLines + pass_.before_resize_.size(),
                 size_, to);
    return to;
  }

  const PixelPass& pass_;
  // All sizes count values, and not pixels.
  const int64_t channels_, size_;
  std::vector<Tap> columns_;  // With places in Source's line.
  int64_t first_, used_;  // The part of each of the image's rows that is read.
  bool is_straight_;      // Whether Source's line is the result.
  int64_t stride_;
  std::vector<float>
      memory_;  // The lines, and then one of operands for each step.
  int32_t stretched_[2] = {-2, -2};  // The rows that those two lines have.
};

void PixelPass::Write(DType dtype, char* out) const {
  if (shape().count() == 0) return;
  Lines lines(*this);
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return lines.WriteWithAvx2(dtype, out);
#endif
  lines.Write(dtype, out);
}

}  // namespace tfsnap
