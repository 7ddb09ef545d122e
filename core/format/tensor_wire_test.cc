#include "core/format/tensor_wire.h"

#include "core/base/host.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

bool ParsesWith(const Dims& dims, const std::string& content) {
  std::string proto;
  PutTensorHeader(DType::kUint8, dims, content.size(), &proto);
  WireTensor wire;
  return ParseTensor(proto + content, &wire);
}

TEST(TensorWire, WritesAndReadsATensorProto) {
  std::string proto;
  PutTensorHeader(DType::kUint8, {1, 3}, 3, &proto);
  proto += "abc";
  // dtype, tensor_shape {dim {size} dim {size}}, tensor_content.
  EXPECT_EQ(proto,
            "\x08\x04"
            "\x12\x08\x12\x02\x08\x01\x12\x02\x08\x03"
            "\x22\x03"
            "abc");
  WireTensor wire;
  ASSERT_TRUE(ParseTensor(proto, &wire));
  EXPECT_EQ(wire.dtype, DType::kUint8);
  EXPECT_EQ(Shape(wire.dims).Text(), "[1,3]");
  EXPECT_EQ(wire.content, "abc");
  EXPECT_FALSE(ParseTensor(proto.substr(0, proto.size() - 1), &wire));
}

TEST(TensorWire, ANegativeSize) { EXPECT_FALSE(ParsesWith({-1}, "")); }

TEST(TensorWire, MoreValuesThanBytes) { EXPECT_FALSE(ParsesWith({1000}, "a")); }

TEST(TensorWire, SizesThatOverflowBesideAZero) {
  EXPECT_TRUE(ParsesWith({0, int64_t{1} << 40}, ""));
  EXPECT_FALSE(ParsesWith({0, int64_t{1} << 40, int64_t{1} << 40}, ""));
}

TEST(TensorWire, OnlyAVectorOfIntegersIsTokens) {
  const auto tokens_in = [](const Array& array) {
    WireTensor wire;
    return ParseTokens(PayloadOf(array), &wire) ? wire.count : -1;
  };
  EXPECT_EQ(tokens_in(Vector({1, 2})), 2);
  EXPECT_EQ(tokens_in(Must(host::RaggedVariant({Vector({1, 2, 3})}))), 3);
  EXPECT_EQ(tokens_in(Int64Scalar(1)), -1);
  EXPECT_EQ(tokens_in(Strings({"a"})), -1);
}

}  // namespace
}  // namespace tfsnap
