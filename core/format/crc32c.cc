#include "core/format/crc32c.h"

#include <array>

#include "core/base/coding.h"

#if __has_include("absl/crc/crc32c.h")
#include "absl/crc/crc32c.h"
#endif
#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace tfsnap {
namespace {

constexpr uint32_t kPolynomial = 0x82f63b78;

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

__attribute__((target("sse4.2"))) uint32_t Finish(absl::string_view bytes,
                                                  uint64_t a) {
  const char* p = bytes.data();
  const char* const end = p + bytes.size();
  for (; end - p >= 8; p += 8) a = _mm_crc32_u64(a, Load<uint64_t>(p));
  for (; p < end; ++p) a = _mm_crc32_u8(a, *p);
  return ~static_cast<uint32_t>(a);
}

__attribute__((target("sse4.2"))) uint32_t StripedCrc(absl::string_view bytes,
                                                      uint32_t crc) {
  // Values are often a multiple of 4 KiB, of which the first leaves little.
  uint64_t a = Striped<1360>(&bytes, ~crc);
  a = Striped<160>(&bytes, a);
  return Finish(bytes, a);
}

// x to this power, modulo the polynomial, with the checksum's order of bits.
constexpr uint32_t PowerOfX(int power) {
  uint32_t rest = 1u << 31;
  while (power-- > 0) rest = rest >> 1 ^ (rest & 1 ? kPolynomial : 0);
  return rest;
}

#define TFSNAP_WIDE __attribute__((target("sse4.2,avx512f,vpclmulqdq")))

// Adds to `later` what gives the same checksum as `earlier` would kBytes before
// it. Each half of a 128-bit lane is multiplied by x to its distance.
template <int kBytes>
TFSNAP_WIDE inline __m512i Fold(__m512i earlier, __m512i later) {
  constexpr int64_t kLow = PowerOfX(8 * kBytes + 31),
                    kHigh = PowerOfX(8 * kBytes - 33);
  const __m512i powers = _mm512_set4_epi64(kHigh, kLow, kHigh, kLow);
  return _mm512_clmulepi64_epi128(earlier, powers, 0x00) ^
         _mm512_clmulepi64_epi128(earlier, powers, 0x11) ^ later;
}

// Folds the bytes onto their last 64 with carry-less products, on four
// registers side by side.
TFSNAP_WIDE uint32_t FoldedCrc(absl::string_view bytes, uint32_t crc) {
  if (bytes.size() < 256) return Finish(bytes, ~crc);
  const char* p = bytes.data();
  const char* const end = p + bytes.size();
  __m512i a = _mm512_loadu_si512(p) ^ _mm512_maskz_set1_epi32(1, ~crc),
          b = _mm512_loadu_si512(p + 64), c = _mm512_loadu_si512(p + 128),
          d = _mm512_loadu_si512(p + 192);
  for (p += 256; end - p >= 256; p += 256) {
    a = Fold<256>(a, _mm512_loadu_si512(p));
    b = Fold<256>(b, _mm512_loadu_si512(p + 64));
    c = Fold<256>(c, _mm512_loadu_si512(p + 128));
    d = Fold<256>(d, _mm512_loadu_si512(p + 192));
  }
  a = Fold<128>(Fold<64>(a, b), Fold<64>(c, d));
  for (; end - p >= 64; p += 64) a = Fold<64>(a, _mm512_loadu_si512(p));
  char last[64];
  _mm512_storeu_si512(last, a);
  return Finish({p, static_cast<size_t>(end - p)},
                ~Finish({last, sizeof(last)}, 0));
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
        rest = rest >> 1 ^ (rest & 1 ? kPolynomial : 0);
    }
    return table;
  }();
  crc = ~crc;
  for (const char byte : bytes) crc = kTable[(crc ^ byte) & 255] ^ crc >> 8;
  return ~crc;
}
#endif

}  // namespace

std::vector<CrcMethod> CrcMethods() {
  std::vector<CrcMethod> methods;
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq"))
    methods.push_back(FoldedCrc);
  if (__builtin_cpu_supports("sse4.2")) methods.push_back(StripedCrc);
#endif
  methods.push_back(PortableCrc);
  return methods;
}

uint32_t Crc32c(absl::string_view bytes, uint32_t crc) {
  static const CrcMethod kFastest = CrcMethods().front();
  return kFastest(bytes, crc);
}

}  // namespace tfsnap
