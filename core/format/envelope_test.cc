#include "core/format/envelope.h"

#include "core/testing/checks.h"

namespace tfsnap {
namespace {

TEST(Envelope, NoticesAChangeOfAnyByte) {
  const std::string file = Wrap("PL", "payload");
  EXPECT_EQ(Must(Unwrap("PL", file)), "payload");
  for (size_t at = 0; at < file.size(); ++at) {
    std::string damaged = file;
    damaged[at] ^= 1;
    EXPECT_TRUE(Fails(Unwrap("PL", damaged), Code::kDataLoss)) << at;
    EXPECT_TRUE(Fails(Unwrap("PL", file.substr(0, at)), Code::kDataLoss)) << at;
  }
}

TEST(Envelope, AnotherKindOfFile) {
  EXPECT_TRUE(Fails(Unwrap("MF", Wrap("LG", "")), Code::kDataLoss, "kind"));
}

TEST(Envelope, ALaterVersion) {
  EXPECT_TRUE(Fails(Unwrap("PL", Wrap("PL", "", 2)), Code::kUnimplemented));
}

}  // namespace
}  // namespace tfsnap
