#include "core/format/crc32c.h"

#include <array>

#include "core/base/coding.h"

#if __has_include("absl/crc/crc32c.h")
#include "absl/crc/crc32c.h"
#endif
#if defined(__x86_64__)
#include <nmmintrin.h>
#endif

namespace tfsnap {
namespace {

#if defined(__x86_64__)
// Advances a checksum over `stripe` zero bytes, which joins two stripes.
class StripeShift {
 public:
  __attribute__((target("sse4.2"))) explicit StripeShift(size_t stripe) {
    for (int byte = 0; byte < 4; ++byte) {
      for (uint32_t value = 0; value < 256; ++value) {
        uint64_t crc = value << (8 * byte);
        for (size_t i = 0; i < stripe; i += 8) crc = _mm_crc32_u64(crc, 0);
        table_[byte][value] = crc;
      }
    }
  }

  uint32_t operator()(uint32_t crc) const {
    return table_[0][crc & 255] ^ table_[1][(crc >> 8) & 255] ^
           table_[2][(crc >> 16) & 255] ^ table_[3][crc >> 24];
  }

 private:
  uint32_t table_[4][256];
};

// The instruction takes three cycles but a new one starts every cycle, so
// three stripes run side by side, for as long as `bytes` has three.
template <size_t kStripe>
__attribute__((target("sse4.2"))) uint64_t Striped(absl::string_view* bytes,
                                                   uint64_t a) {
  for (; bytes->size() >= 3 * kStripe; bytes->remove_prefix(3 * kStripe)) {
    static const StripeShift shift(kStripe);
    const char* p = bytes->data();
    uint64_t b = 0, c = 0;
#pragma GCC unroll 5
    for (size_t i = 0; i < kStripe; i += 8) {
      a = _mm_crc32_u64(a, Load<uint64_t>(p + i));
      b = _mm_crc32_u64(b, Load<uint64_t>(p + kStripe + i));
      c = _mm_crc32_u64(c, Load<uint64_t>(p + 2 * kStripe + i));
    }
    a = shift(shift(a) ^ b) ^ c;
  }
  return a;
}

__attribute__((target("sse4.2"))) uint32_t HardwareCrc(absl::string_view bytes,
                                                       uint32_t crc) {
  // Values are often a multiple of 4 KiB, of which the first leaves little.
  uint64_t a = Striped<1360>(&bytes, ~crc);
  a = Striped<160>(&bytes, a);
  for (; bytes.size() >= 8; bytes.remove_prefix(8))
    a = _mm_crc32_u64(a, Load<uint64_t>(bytes.data()));
  for (const char byte : bytes) a = _mm_crc32_u8(a, byte);
  return ~static_cast<uint32_t>(a);
}
#endif

#if __has_include("absl/crc/crc32c.h")
uint32_t PortableCrc(absl::string_view bytes, uint32_t crc) {
  return static_cast<uint32_t>(absl::ExtendCrc32c(absl::crc32c_t{crc}, bytes));
}
#else
// Abseil has had this only since 2023.
uint32_t PortableCrc(absl::string_view bytes, uint32_t crc) {
  static const auto kTable = [] {
    std::array<uint32_t, 256> table;
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      uint32_t& rest = table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        rest = rest >> 1 ^ (rest & 1 ? 0x82f63b78 : 0);
    }
    return table;
  }();
  crc = ~crc;
  for (const char byte : bytes) crc = kTable[(crc ^ byte) & 255] ^ crc >> 8;
  return ~crc;
}
#endif

}  // namespace

uint32_t Crc32c(absl::string_view bytes, uint32_t crc) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("sse4.2")) {
    return HardwareCrc(bytes, crc);
  }
#endif
  return PortableCrc(bytes, crc);
}

}  // namespace tfsnap
