// The hash and permutations behind every seeded order. A seed must give the
// same order in every release, so nothing here may change.
#ifndef TFSNAP_CORE_ORDER_RANDOM_H_
#define TFSNAP_CORE_ORDER_RANDOM_H_

#include <array>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

namespace tfsnap {

// The finaliser of SplitMix64.
inline uint64_t Scramble(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

inline uint64_t Hash(uint64_t a, uint64_t b) {
  return Scramble(Scramble(a) ^ b);
}

// The seed of a stateless random op, and another that is unrelated to it.
using SeedPair = std::array<uint64_t, 2>;
inline SeedPair Salted(SeedPair seed, uint64_t salt) {
  return {Hash(Hash(salt, seed[0]), seed[1]),
          Hash(Hash(seed[1], salt), seed[0])};
}

// Maps a hash to [0, n).
inline uint64_t Below(uint64_t hash, uint64_t n) {
  return (static_cast<unsigned __int128>(hash) * n) >> 64;
}

// 0, 1, ..., n - 1, in a uniformly random order.
inline std::vector<uint32_t> Shuffled(uint64_t key, uint32_t n) {
  std::vector<uint32_t> items(n);
  std::iota(items.begin(), items.end(), 0);
  for (; n > 1; --n) std::swap(items[n - 1], items[Below(Hash(key, n), n)]);
  return items;
}

// The image of `i` under a permutation of [0, n) that needs no table: a Feistel
// network, applied again until the result is in range. `key` is a hash.
inline uint64_t Permute(uint64_t key, uint64_t n, uint64_t i) {
  const int bits = 64 - __builtin_clzll((n - 1) | 15), low = bits / 2;
  const uint64_t low_mask = (uint64_t{1} << low) - 1;
  const uint64_t high_mask = (uint64_t{1} << (bits - low)) - 1;
  do {
    uint64_t left = i >> low, right = i & low_mask;
    for (uint64_t round = 0; round < 6; round += 2) {
      left = (left + Scramble(key ^ (right << 3 | round))) & high_mask;
      right = (right + Scramble(key ^ (left << 3 | (round + 1)))) & low_mask;
    }
    i = left << low | right;
  } while (i >= n);
  return i;
}

}  // namespace tfsnap

#endif  // TFSNAP_CORE_ORDER_RANDOM_H_
