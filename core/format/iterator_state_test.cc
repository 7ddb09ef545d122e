#include "core/format/iterator_state.h"

#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

constexpr char kStateText[] =
    "tfsnap-state;version=3;view=source 1,items;snapshots=1;identity=ab;lists=;"
    "changes=;passes=,1 2 -3;draws=;hosts=;epoch=1;examples=8;elements=2;"
    "part=0;ended=0;at=8;last=5;origin=0;starts=1,2;taken=;bookmark=AA;;";

absl::StatusOr<IteratorState> StateWith(absl::string_view key,
                                        absl::string_view value) {
  IteratorState::Fields fields = IteratorState::FieldsOf(kStateText);
  fields[key] = value;
  return IteratorState::Parse(fields);
}

TEST(IteratorState, ReadsAndWritesItsText) {
  const IteratorState state = Must(StateWith("unknown", "ignored"));
  EXPECT_EQ(state.view, "source 1,items");
  EXPECT_EQ(state.examples, 8);
  EXPECT_FALSE(state.passes.at(0));
  EXPECT_EQ(state.passes.at(1)->seeds, Ints{-3});
  EXPECT_EQ(state.Encode(), kStateText);
}

TEST(IteratorState, NamesANumberThatIsMissingOrOutOfRange) {
  for (const char* value : {"", "-1", "1.5", "1152921504606846977"}) {
    EXPECT_TRUE(Fails(StateWith("examples", value), Code::kInvalidArgument,
                      "\"examples\""));
  }
}

TEST(IteratorState, AnotherVersion) {
  EXPECT_TRUE(Fails(StateWith("version", "4"), Code::kUnimplemented));
  EXPECT_TRUE(Fails(StateWith("version", "2"), Code::kFailedPrecondition));
}

}  // namespace
}  // namespace tfsnap
