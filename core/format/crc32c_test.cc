#include "core/format/crc32c.h"

#include <numeric>
#include <random>

#include "core/testing/checks.h"

namespace tfsnap {
namespace {

// The first is the customary check value, and the others are from RFC 3720,
// B.4.
TEST(Crc32c, GivesThePublishedAnswers) {
  std::string ascending(32, '\0');
  std::iota(ascending.begin(), ascending.end(), 0);
  EXPECT_EQ(Crc32c("123456789"), 0xe3069283);
  EXPECT_EQ(Crc32c(std::string(32, '\0')), 0x8a9136aa);
  EXPECT_EQ(Crc32c(std::string(32, '\xff')), 0x62a8ab43u);
  EXPECT_EQ(Crc32c(ascending), 0x46dd794eu);
}

uint32_t CrcBitByBit(absl::string_view bytes) {
  uint32_t crc = ~0u;
  for (const uint8_t byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit)
      crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return ~crc;
}

TEST(Crc32c, EqualsTheDefinitionAtAnyLengthAlignmentAndCut) {
  std::mt19937 random(1);
  std::string bytes(70'000, '\0');
  for (char& byte : bytes) byte = random();
  for (size_t size = 0; size < 69'000; size += 1 + size / 20) {
    const absl::string_view some(&bytes[random() % 16], size);
    const size_t cut = random() % (size + 1);
    const uint32_t expected = CrcBitByBit(some);
    for (const CrcMethod crc : CrcMethods()) {
      EXPECT_EQ(crc(some, 0), expected) << size;
      EXPECT_EQ(crc(some.substr(cut), crc(some.substr(0, cut), 0)), expected);
    }
  }
}

}  // namespace
}  // namespace tfsnap
