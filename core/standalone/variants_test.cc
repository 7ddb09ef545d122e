#include "core/base/host.h"
#include "core/format/tensor_values.h"
#include "core/standalone/variant.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

TEST(Variants, ARaggedOneComesBackFromItsRecord) {
  const Array ragged =
      Must(host::RaggedVariant({Vector({0, 1, 2}), Strings({"a", "bc"})}));
  Arrays parts;
  ASSERT_TRUE(host::RaggedParts(Must(FromPayload(PayloadOf(ragged))), &parts));
  EXPECT_EQ(Show(parts), "[3] 0,1,2; [2] 'a','bc'");
}

TEST(Variants, ASparseOneComesBackFromItsRecordAndIsNotRagged) {
  const Array sparse = Must(FromPayload(PayloadOf(Must(host::SparseVariants(
      {Int64Array({4}, {1, 1}), Vector({7}), Vector({9})})))));
  EXPECT_EQ(Show(sparse), "[3] {[1,1] 4},{[1] 7},{[1] 9}");
  Arrays parts;
  EXPECT_FALSE(host::RaggedParts(sparse.Row(0), &parts));
}

absl::StatusOr<Array> VariantWithMessage(const std::string& message) {
  std::string payload;
  PutTensorHeader(DType::kVariant, {}, 1 + message.size(), &payload);
  return FromPayload(payload + char(message.size()) + message);
}

TEST(Variants, OneWithNoParts) {
  std::string message;
  PutVariant(kRaggedTypeName, {}, &message);
  EXPECT_TRUE(Fails(VariantWithMessage(message), Code::kDataLoss));
}

TEST(Variants, OneWithinAnother) {
  const std::string inner = PayloadOf(Must(host::RaggedVariant({Vector({1})})));
  EXPECT_TRUE(Fails(VariantWithMessage("\x1a" + (char(inner.size()) + inner)),
                    Code::kDataLoss));
}

}  // namespace
}  // namespace tfsnap
