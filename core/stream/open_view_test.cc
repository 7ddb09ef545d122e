#include "core/stream/open_view.h"

#include <random>

#include "core/base/threads.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"
#include "core/testing/programs.h"
#include "core/testing/snapshots.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

absl::StatusOr<Ints> Gathered(const OpenView& view, const Ints& items) {
  Arrays batch;
  TFSNAP_TRY(view.Gather(items, /*as_batch=*/true, NeverCancelled, &batch));
  return IntsOf(batch[0]);
}

TEST(OpenView, GathersForSeveralThreadsAtOnce) {
  for (const Medium medium : {Medium::kDisk, Medium::kStore}) {
    const ScratchFolder root(medium);
    SaveNumbered(root.path(), 0, 300, 60, Compression::kSnappy);
    const auto view = Must(OpenView::Of(SourceOf({root.path()}, {kIds})));
    Must(ParallelFor(8, [&](size_t seed) {
      std::mt19937 random(seed);
      for (int call = 0; call < 10; ++call) {
        Ints items(1 + random() % 4);
        for (int64_t& item : items) item = random() % 300;
        EXPECT_EQ(Must(Gathered(*view, items)), items);
        EXPECT_EQ(view->Length(), 300);
      }
      return absl::OkStatus();
    }));
  }
}

TEST(OpenView, CountsBackFromAnEndOnceThereIsOne) {
  const ScratchFolder root;
  TestSave save(root.path());
  save.AddChunk(NumberedRows(0, 10));
  const auto view = Must(OpenView::Of(SourceOf({root.path()}, {kIds})));
  EXPECT_EQ(view->Length(), kUnknownLength);
  EXPECT_EQ(Must(Gathered(*view, {9})), Ints{9});
  const Thread saver("test", [&] {
    save.AddChunk(NumberedRows(10, 20));
    save.Finish();
  });
  EXPECT_EQ(Must(Gathered(*view, {-1, -20})), (Ints{19, 0}));
  EXPECT_TRUE(Fails(Gathered(*view, {20}), Code::kOutOfRange));
  EXPECT_TRUE(Fails(Gathered(*view, {-21}), Code::kOutOfRange));
}

}  // namespace
}  // namespace tfsnap
