#include "core/format/stock_files.h"

#include "absl/strings/str_cat.h"
#include "core/base/coding.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

std::string Nested(int field, const std::string& bytes) {
  std::string out;
  PutVarint(&out, field << 3 | 2);
  PutVarint(&out, bytes.size());
  return out + bytes;
}

TEST(OutlineOfSpec, ShowsTuplesAndSortedKeys) {
  const std::string leaf = Nested(33, "\x18\x09"),
                    tuple = Nested(52, Nested(1, leaf) + Nested(1, leaf));
  const auto entry = [](const std::string& key, const std::string& value) {
    return Nested(1, Nested(1, key) + Nested(2, value));
  };
  EXPECT_EQ(OutlineOfSpec(leaf), "_");
  EXPECT_EQ(OutlineOfSpec(Nested(53, entry("y", leaf) + entry("x", tuple))),
            "(x: (_, _), y: _)");
  EXPECT_EQ(OutlineOfSpec(tuple.substr(0, tuple.size() - 1)), std::nullopt);
}

TEST(OutlineOfSpec, RefusesANestThatIsTooDeep) {
  std::string spec;
  for (int depth = 0; depth < 100; ++depth) spec = Nested(52, Nested(1, spec));
  EXPECT_TRUE(OutlineOfSpec(spec));
  EXPECT_FALSE(OutlineOfSpec(Nested(52, Nested(1, spec))));
}

TEST(SavedMetadata, CountsTypesPackedOrNot) {
  const auto metadata = SavedMetadata::Parse(
      Nested(2, "run") + "\x20\x02" + Nested(5, "\x09\x07") + "\x28\x01" +
      "\x30\x0c" + "\xc0\x3e\x01");
  ASSERT_TRUE(metadata);
  EXPECT_EQ(metadata->run_id, "run");
  EXPECT_EQ(metadata->version, 2);
  EXPECT_EQ(metadata->components, 3);
  EXPECT_EQ(metadata->elements, 12);
  EXPECT_TRUE(metadata->is_finalized);
}

TEST(SavedMetadata, NoRunId) { EXPECT_FALSE(SavedMetadata::Parse("\x20\x02")); }

TEST(ParseSaveError, GivesTheCodeAndTheUnescapedMessage) {
  EXPECT_EQ(ParseSaveError("code: NOT_FOUND\nmessage: \"a \\\"b\\\"\\n\"\n"),
            absl::NotFoundError("a \"b\"\n"));
}

TEST(ParseSaveError, IsNeverOk) {
  for (const char* file : {"", "code: OK", "code: LATER", "out of order"})
    EXPECT_EQ(ParseSaveError(file), absl::UnknownError(file));
}

}  // namespace
}  // namespace tfsnap
