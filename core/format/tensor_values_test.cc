#include "core/format/tensor_values.h"

#include "core/format/proto_wire.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

// A vector whose values are in `fields`, and not in tensor_content.
absl::StatusOr<Array> TypedVector(DType dtype, int64_t size,
                                  const std::string& fields) {
  std::string proto;
  PutTensorHeader(dtype, {size}, 0, &proto);
  return FromPayload(proto + fields);
}

std::string BytesField(int number, absl::string_view bytes) {
  std::string field;
  PutField(number, bytes, &field);
  return field;
}

TEST(TensorValues, ArraysComeBackAsTheyWere) {
  for (const Array& array :
       {Int64Scalar(-1), Int64Array({1, 2, 3, 4}, {2, 2}),
        Int64Array({}, {0, 3}), Strings({"", std::string(200, 'x'), "c"})})
    EXPECT_EQ(Show(Must(FromPayload(PayloadOf(array)))), Show(array));
}

TEST(TensorValues, ReadsIntegersPackedOrNot) {
  std::string packed;
  for (const int64_t value : {300, -2}) PutVarint(&packed, value);
  EXPECT_EQ(Show(Must(TypedVector(DType::kInt64, 2, BytesField(10, packed)))),
            "[2] 300,-2");
  EXPECT_EQ(Show(Must(TypedVector(DType::kInt32, 2, BytesField(7, packed)))),
            "[2] 300,-2");
  EXPECT_EQ(Show(Must(TypedVector(DType::kInt64, 2, "\x50\x05\x50\x06"))),
            "[2] 5,6");
}

TEST(TensorValues, ReadsFloatsAndBooleans) {
  std::string floats;
  PutFixed(&floats, 1.5f);
  EXPECT_EQ(
      *Must(TypedVector(DType::kFloat32, 1, BytesField(5, floats))).as<float>(),
      1.5f);
  EXPECT_EQ(Show(Must(TypedVector(DType::kBool, 1, BytesField(11, "\x07")))),
            "[1] 01");
}

TEST(TensorValues, TheLastValueStandsForThoseLeftOut) {
  EXPECT_EQ(Show(Must(TypedVector(DType::kInt64, 4, BytesField(10, "\1\2")))),
            "[4] 1,2,2,2");
  EXPECT_EQ(Show(Must(TypedVector(DType::kString, 2, BytesField(8, "a")))),
            "[2] 'a','a'");
  EXPECT_EQ(Show(Must(TypedVector(DType::kInt64, 2, BytesField(10, "")))),
            "[2] 0,0");
}

TEST(TensorValues, TooManyValues) {
  EXPECT_TRUE(Fails(TypedVector(DType::kInt64, 1, BytesField(10, "\1\2")),
                    Code::kDataLoss));
}

TEST(TensorValues, APartOfAValue) {
  EXPECT_TRUE(Fails(TypedVector(DType::kFloat32, 1, BytesField(5, "abc")),
                    Code::kDataLoss));
}

TEST(TensorValues, AnIntegerAfterAPartOfAValue) {
  // Enough to pass the end of the array, and of any spare bytes behind that.
  const std::string fields =
      BytesField(5, "abc") + BytesField(10, std::string(40, 1));
  EXPECT_TRUE(Fails(TypedVector(DType::kInt64, 1, fields), Code::kDataLoss));
}

TEST(TensorValues, AFieldOfTheWrongKind) {
  EXPECT_TRUE(Fails(TypedVector(DType::kString, 1, BytesField(5, "abcd")),
                    Code::kDataLoss));
  EXPECT_TRUE(Fails(TypedVector(DType::kInt64, 1, BytesField(8, "a")),
                    Code::kDataLoss));
}

TEST(TensorValues, NoValuesAtAll) {
  EXPECT_TRUE(Fails(TypedVector(DType::kInt64, 1, ""), Code::kDataLoss));
}

}  // namespace
}  // namespace tfsnap
