#include "core/write/element_encoder.h"

#include "core/base/host.h"
#include "core/format/block_index.h"
#include "core/format/record.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"
#include "core/testing/snapshots.h"
#include "core/write/rows_in_memory.h"

namespace tfsnap {
namespace {

TEST(EncodedElement, HasARecordForEachArrayAndCountsItsTokens) {
  const Arrays element = {Int64Scalar(5), Vector({1, 2, 3}), Strings({"a"}),
                          Must(host::RaggedVariant({Vector({8, 9})}))};
  EncodedElement encoded;
  Must(encoded.Encode({Vector({1})}));  // It must leave no trace.
  Must(encoded.Encode(element));
  std::vector<const char*> starts;
  Must(SplitElements(encoded.bytes(), 1, 4, /*verify=*/true, &starts));
  for (const Array& array : element)
    EXPECT_EQ(Show(Must(FromPayload(NextPayload(&starts[0])))), Show(array));
  constexpr int64_t kNone = IndexBuilder::kNotTokens;
  EXPECT_EQ(encoded.tokens(), (Ints{kNone, 3, kNone, 2}));
}

TEST(RowsInMemory, EncodesARowAsIfItWereAnElement) {
  RowsInMemory rows(
      {{Strings({"a", "b"})}, {Vector({0, 1, 3}), Vector({5, 6, 7})}});
  EncodedElement encoded;
  Must(rows.Encode(1, &encoded));
  EXPECT_EQ(encoded.bytes(),
            RecordsOf({{Strings({"b"}).Row(0),
                        Must(host::RaggedVariant({Vector({6, 7})}))}}));
}

}  // namespace
}  // namespace tfsnap
