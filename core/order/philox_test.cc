#include "core/order/philox.h"

#include "core/testing/checks.h"

namespace tfsnap {
namespace {

using Counter = std::array<uint32_t, 4>;

// As the paper defines it. Draws cannot reach every counter, so two of the
// published answers are checked by way of this.
Counter PlainPhilox(Counter x, uint32_t key0, uint32_t key1) {
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = 0xD2511F53ull * x[0], second = 0xCD9E8D57ull * x[2];
    x[0] = second >> 32 ^ x[1] ^ (key0 + round * 0x9E3779B9);
    x[1] = second;
    x[2] = first >> 32 ^ x[3] ^ (key1 + round * 0xBB67AE85);
    x[3] = first;
  }
  return x;
}

Counter NextFour(Draws draws) {
  return {draws.Next(), draws.Next(), draws.Next(), draws.Next()};
}

// Random123's kat_vectors has these for philox4x32 with 10 rounds.
TEST(Philox, GivesThePublishedAnswers) {
  const Counter of_zeros = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
  EXPECT_EQ(NextFour(Draws()), of_zeros);
  EXPECT_EQ(PlainPhilox({0, 0, 0, 0}, 0, 0), of_zeros);
  EXPECT_EQ(PlainPhilox({~0u, ~0u, ~0u, ~0u}, ~0u, ~0u),
            (Counter{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(PlainPhilox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
                        0xa4093822, 0x299f31d0),
            (Counter{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Philox, TheSeedsAreTheKeyAndTheCountersUpperHalf) {
  EXPECT_EQ(NextFour(Draws({0x299f31d0a4093822, 0x0370734413198a2e},
                           4 * 0x05a308d3243f6a88)),
            PlainPhilox({0x243f6a88, 0x05a308d3, 0x13198a2e, 0x03707344},
                        0xa4093822, 0x299f31d0));
}

TEST(Philox, DrawsGoOnFromAnyPlace) {
  Draws all({5, -6});
  for (uint64_t taken = 0; taken < 12; ++taken)
    EXPECT_EQ(Draws({5, -6}, taken).Next(), all.Next()) << taken;
}

}  // namespace
}  // namespace tfsnap
