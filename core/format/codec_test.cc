#include "core/format/codec.h"

#include <random>

#include "core/testing/checks.h"
#include "core/testing/snapshots.h"

namespace tfsnap {
namespace {

std::string Noise(size_t size) {
  std::mt19937 random(1);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = random();
  return bytes;
}

class Codec : public testing::TestWithParam<Compression> {
 protected:
  absl::StatusOr<std::string> Decode(absl::string_view stored, size_t size,
                                     bool first = true) {
    std::string raw(size, '\0');
    const absl::Status status =
        DecodeBlock(GetParam(), stored, first, raw.data(), size);
    if (!status.ok()) return status;
    return raw;
  }
};
INSTANTIATE_TEST_SUITE_P(Each, Codec,
                         testing::Values(Compression::kSnappy,
                                         Compression::kGzip,
                                         Compression::kZlib));

TEST_P(Codec, EachBlockDecodesAlone) {
  const std::string blocks[] = {std::string(5000, 'a'), std::string(5000, 'a'),
                                Noise(kMaxSnappyFrame + 100), "z"};
  BlockEncoder encoder(GetParam());
  for (const std::string& raw : blocks) {
    const absl::string_view stored = Must(encoder.Encode(raw));
    EXPECT_TRUE(Must(Decode(stored, raw.size(), &raw == blocks)) == raw);
  }
}

TEST_P(Codec, ABlockThatIsCutShort) {
  const std::string stored = Compressed(GetParam(), Noise(1000));
  EXPECT_TRUE(Fails(Decode(stored.substr(0, 500), 1000), Code::kDataLoss));
}

TEST_P(Codec, ABlockThatIsSmallerThanItsIndexSays) {
  EXPECT_TRUE(
      Fails(Decode(Compressed(GetParam(), Noise(100)), 101), Code::kDataLoss));
}

TEST(Snappy, LeavesInPlaceWhatDoesNotShrink) {
  const std::string noise = Noise(1000);
  const auto in_place = [](const std::string& raw) {
    const std::string stored = Compressed(Compression::kSnappy, raw);
    return std::string(RawInPlace(Compression::kSnappy, stored).value_or("no"));
  };
  EXPECT_EQ(in_place(noise), noise);
  EXPECT_EQ(in_place(std::string(1000, 'a')), "no");
}

}  // namespace
}  // namespace tfsnap
