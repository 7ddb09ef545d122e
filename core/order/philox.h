// The generator of stock's `shuffle`: Philox 4x32-10, from Salmon et al.,
// "Parallel Random Numbers: As Easy as 1, 2, 3" (2011).
#ifndef TFSNAP_CORE_ORDER_PHILOX_H_
#define TFSNAP_CORE_ORDER_PHILOX_H_

#include <array>
#include <cstdint>
#include <utility>

namespace tfsnap {

// Its numbers one by one, from any place.
class Draws {
 public:
  using Seeds = std::pair<int64_t, int64_t>;

  explicit Draws(Seeds seeds = {}, uint64_t taken = 0)
      : seeds_(seeds), taken_(taken) {
    if (taken % 4) four_ = Block(taken / 4);
  }

  // Of one pass of a step that has new numbers in each. Its seeds are the next
  // two draws of the step's own.
  static Draws OfPass(Seeds own, uint64_t pass, uint64_t taken) {
    Draws of_seeds(own, 2 * pass);
    const int64_t first = of_seeds.Next();
    return Draws({first, of_seeds.Next()}, taken);
  }

  // The first double in [0, 1) of a stateless random op with this seed.
  static double FirstOfStateless(uint32_t first, uint32_t second) {
    constexpr int64_t kScramblingKey = 0x02461e293ec8f720;
    const auto pair = [](uint64_t low, uint64_t high) {
      return high << 32 | low;
    };
    const auto mixed = Draws({kScramblingKey, second}).Block(first);
    const auto words =
        Draws({pair(mixed[0], mixed[1]), pair(mixed[2], mixed[3])}).Block(0);
    return pair(words[1], words[0] & 0xfffff) * 0x1p-52;
  }

  uint32_t Next() {
    if (taken_ % 4 == 0) four_ = Block(taken_ / 4);
    return four_[taken_++ % 4];
  }
  uint64_t taken() const { return taken_; }

 private:
  static uint32_t Low(uint64_t value) { return value; }
  static uint32_t High(uint64_t value) { return value >> 32; }

  // The first seed is the key, and the second the upper half of the counter.
  std::array<uint32_t, 4> Block(uint64_t number) const {
    std::array<uint32_t, 4> words = {Low(number), High(number),
                                     Low(seeds_.second), High(seeds_.second)};
    std::array<uint32_t, 2> key = {Low(seeds_.first), High(seeds_.first)};
    for (int round = 0; round < 10; ++round) {
      const uint64_t a = uint64_t{0xD2511F53} * words[0],
                     b = uint64_t{0xCD9E8D57} * words[2];
      words = {High(b) ^ words[1] ^ key[0], Low(b), High(a) ^ words[3] ^ key[1],
               Low(a)};
      key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
    }
    return words;
  }

  Seeds seeds_;
  uint64_t taken_;
  std::array<uint32_t, 4> four_ = {};
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_ORDER_PHILOX_H_
