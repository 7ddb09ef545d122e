#include "core/decode/column.h"

#include <deque>

#include "core/base/host.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

absl::StatusOr<std::string> Stacked(const ColumnSpec& spec,
                                    const Arrays& rows) {
  const Dims batch = {static_cast<int64_t>(rows.size())};
  Column column(spec, batch, /*pool=*/nullptr);
  std::deque<std::string> records;
  for (const Array& row : rows) {
    const std::string& record = records.emplace_back(PayloadOf(row));
    if (!column.TryAdd(record)) TFSNAP_TRY(column.Add(record));
  }
  TFSNAP_ASSIGN(const Array array, column.Finish());
  return Show(array);
}

TEST(Column, StacksNumbersAndStrings) {
  EXPECT_EQ(
      Must(Stacked({DType::kInt64, {}}, {Vector({1, 2}), Vector({3, 4})})),
      "[2,2] 1,2,3,4");
  EXPECT_EQ(
      Must(Stacked({DType::kString, {}}, {Strings({"a"}), Strings({"bc"})})),
      "[2,1] 'a','bc'");
}

TEST(Column, StacksRaggedRowsUnderOneMoreLevel) {
  EXPECT_EQ(Must(Stacked(
                {DType::kVariant, {}, DType::kInt64},
                {Must(host::RaggedVariant({Vector({0, 1, 2}), Vector({5, 6})})),
                 Must(host::RaggedVariant({Vector({0, 1}), Vector({7})}))})),
            "[] {[3] 0,2,3; [4] 0,1,2,3; [3] 5,6,7}");
}

TEST(Column, StacksVectorsWhetherOrNotAllTakeTheShortCut) {
  const std::string ours =
                        PayloadOf(Must(host::RaggedVariant({Vector({5, 6})}))),
                    with_version = ours + "\x18\x01";
  WireVector vector;
  ASSERT_TRUE(ParseRaggedVector(ours, &vector));
  ASSERT_FALSE(ParseRaggedVector(with_version, &vector));
  const ColumnSpec spec = {DType::kVariant, {}, DType::kInt64};
  const Dims batch = {3};
  for (const std::string* second : {&ours, &with_version}) {
    Column column(spec, batch, /*pool=*/nullptr);
    for (const std::string* row : {&ours, second, &ours})
      ASSERT_TRUE(column.Add(*row).ok());
    EXPECT_EQ(Show(Must(column.Finish())), "[] {[4] 0,2,4,6; [6] 5,6,5,6,5,6}");
  }
}

TEST(Column, StacksSparseRowsInTheLargestShape) {
  const auto row = [](int64_t index, int64_t value, int64_t size) {
    return Must(host::SparseVariants(
        {Int64Array({index}, {1, 1}), Vector({value}), Vector({size})}));
  };
  EXPECT_EQ(
      Must(Stacked({DType::kVariant, {}, DType::kInvalid, /*sparse=*/true},
                   {row(2, 50, 3), row(4, 60, 9)})),
      "[3] {[2,2] 0,2,1,4},{[2] 50,60},{[2] 2,9}");
}

TEST(Column, RowsOfTwoShapesThoughOfOneSize) {
  EXPECT_TRUE(Fails(Stacked({DType::kInt64, {}}, {Int64Array({1, 2}, {1, 2}),
                                                  Int64Array({1, 2}, {2, 1})}),
                    Code::kInvalidArgument, "different shapes"));
}

TEST(Column, AnotherTypeThanTheSpecs) {
  EXPECT_TRUE(Fails(Stacked({DType::kFloat64, {}}, {Vector({1})}),
                    Code::kInvalidArgument, "holds int64"));
}

TEST(Column, AnotherShapeThanTheSpecs) {
  EXPECT_TRUE(
      Fails(Stacked({DType::kInt64, PartialShape(Dims{-1, 2})}, {Vector({1})}),
            Code::kInvalidArgument, "[?,2]"));
}

}  // namespace
}  // namespace tfsnap
