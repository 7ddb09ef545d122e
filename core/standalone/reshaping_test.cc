#include "core/standalone/reshaping.h"

#include "core/base/host.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

absl::StatusOr<std::string> Reshaped(const char* letter,
                                     absl::StatusOr<Array> column) {
  Function::Call call;
  call.arguments = {Must(column)};
  Reshaping(letter).Run({&call, 1});
  if (!call.status.ok()) return call.status;
  return Show(call.results);
}

TEST(Reshaping, MakesARaggedRowDense) {
  EXPECT_EQ(Must(Reshaped("d", host::RaggedVariant({Vector({1, 2})}))),
            "[2] 1,2");
}

TEST(Reshaping, DividesARaggedBatch) {
  EXPECT_EQ(Must(Reshaped("r", host::RaggedVariant(
                                   {Vector({0, 2, 2, 3}), Vector({5, 6, 7})}))),
            "[3] {[2] 5,6},{[0]},{[1] 7}");
}

TEST(Reshaping, DividesASparseBatch) {
  EXPECT_EQ(Must(Reshaped(
                "s", host::SparseVariants({Int64Array({1, 0, 1, 3}, {2, 2}),
                                           Vector({5, 6}), Vector({2, 4})}))),
            "[2,3] {[0,1]},{[0]},{[1] 4},{[2,1] 0,3},{[2] 5,6},{[1] 4}");
}

TEST(Reshaping, ARowWithMoreLevelsThanItsSpec) {
  EXPECT_TRUE(
      Fails(Reshaped("d", host::RaggedVariant({Vector({0, 1}), Vector({5})})),
            Code::kDataLoss));
}

TEST(Reshaping, SparseRowsOutOfOrder) {
  EXPECT_TRUE(
      Fails(Reshaped("s", host::SparseVariants({Int64Array({1, 0}, {2, 1}),
                                                Vector({5, 6}), Vector({2})})),
            Code::kInvalidArgument, "order"));
}

TEST(Reshaping, MoreSparseValuesThanIndices) {
  EXPECT_TRUE(
      Fails(Reshaped("s", host::SparseVariants({Int64Array({0}, {1, 1}),
                                                Vector({5, 6}), Vector({2})})),
            Code::kDataLoss));
}

}  // namespace
}  // namespace tfsnap
