#include "core/sources/snapshot.h"

#include "core/base/files.h"
#include "core/format/record.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"
#include "core/testing/snapshots.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

class SnapshotOn : public testing::TestWithParam<Medium> {
 protected:
  // The first row of each chunk that is listed by now.
  absl::StatusOr<Ints> Follow() {
    TFSNAP_TRY(snapshot_.Refresh(&listing_));
    Ints firsts;
    for (const auto& chunk : listing_.chunks) {
      TFSNAP_ASSIGN(const auto index, chunk->Index());
      Elements elements;
      TFSNAP_TRY(chunk->Read(*index, 0, index->index.blocks(), pool_.get(),
                             &elements));
      firsts.push_back(
          IntsOf(Must(FromPayload(NextPayload(&elements.starts[0]))))[0]);
    }
    return firsts;
  }

  const ScratchFolder root_{GetParam()};
  const std::shared_ptr<BufferPool> pool_ = BufferPool::Shared();
  Snapshot snapshot_{root_.path(), 2, /*wait=*/true, "", "", nullptr};
  Snapshot::Listing listing_;
};
INSTANTIATE_TEST_SUITE_P(Each, SnapshotOn,
                         testing::Values(Medium::kDisk, Medium::kStore));

TEST_P(SnapshotOn, AFollowerHoldsAPartBackUntilThoseBeforeItEnd) {
  EXPECT_EQ(Must(Follow()), Ints());
  TestSave save(root_.path());
  save.AddChunk(NumberedRows(20, 30), /*part=*/1);
  EXPECT_EQ(Must(Follow()), Ints());
  save.AddChunk(NumberedRows(0, 10));
  EXPECT_EQ(Must(Follow()), Ints{0});
  save.AddChunk(NumberedRows(10, 20), /*part=*/0, Commit::kEndsPart);
  EXPECT_EQ(Must(Follow()), (Ints{0, 10, 20}));
  EXPECT_FALSE(listing_.complete);
  save.Finish();
  EXPECT_EQ(Must(Follow()), (Ints{0, 10, 20}));
  EXPECT_TRUE(listing_.complete);
}

TEST_P(SnapshotOn, ADamagedLogFileIsAbsentUntilItHasASuccessor) {
  TestSave save(root_.path());
  save.AddChunk(NumberedRows(0, 10));
  FlipByte(root_ / "tfsnap/log/00000001", 30);
  EXPECT_EQ(Must(Follow()), Ints());
  save.AddChunk(NumberedRows(10, 20));
  EXPECT_TRUE(Fails(Follow(), Code::kDataLoss, "log/00000001 is damaged"));
}

TEST_P(SnapshotOn, AFailedSaveGivesItsChunksAndThenItsError) {
  TestSave(root_.path()).AddChunk(NumberedRows(0, 10));
  PutFile(root_ / "ERROR", "code: ABORTED\nmessage: \"no luck\"");
  EXPECT_EQ(Must(Follow()), Ints{0});
  EXPECT_TRUE(Fails(Follow(), Code::kAborted, "no luck"));
}

TEST_P(SnapshotOn, ADamagedManifest) {
  SaveNumbered(root_.path(), 0, 20, 10);
  FlipByte(root_ / "tfsnap/manifest", 40);
  EXPECT_TRUE(Fails(Follow(), Code::kDataLoss, "manifest is damaged"));
}

TEST_P(SnapshotOn, AMissingChunk) {
  SaveNumbered(root_.path(), 0, 20, 10);
  DeleteFile(root_ / "chunks/chunk_1_0_10");
  EXPECT_TRUE(Fails(Follow(), Code::kDataLoss, "chunk_1_0_10 is missing"));
}

TEST_P(SnapshotOn, AChunkThatIsCutShort) {
  SaveNumbered(root_.path(), 0, 20, 10);
  PutFile(root_ / "chunks/chunk_1_0_10", "short");
  EXPECT_TRUE(Fails(Follow(), Code::kDataLoss, "chunk_1_0_10 is damaged"));
}

TEST_P(SnapshotOn, AChunkInThePlaceOfAnotherOfItsSize) {
  SaveNumbered(root_.path(), 0, 20, 10);
  PutFile(root_ / "chunks/chunk_1_0_10",
          Must(ReadFile(root_ / "chunks/chunk_0_0_10")));
  EXPECT_TRUE(Fails(Follow(), Code::kDataLoss, "fails its checksum"));
}

TEST_P(SnapshotOn, TheIndexOfAnotherChunk) {
  SaveNumbered(root_.path(), 0, 20, 10);
  PutFile(root_ / "tfsnap/index/chunk_1_0_10",
          Must(ReadFile(root_ / "tfsnap/index/chunk_0_0_10")));
  EXPECT_TRUE(Fails(Follow(), Code::kDataLoss, "index of another chunk"));
}

TEST_P(SnapshotOn, AnOverwriteIsNotCalledDamage) {
  SaveNumbered(root_.path(), 0, 10, 10);
  Must(snapshot_.Refresh(&listing_));
  SaveNumbered(root_.path(), 50, 60, 10);
  EXPECT_TRUE(Fails(Follow(), Code::kFailedPrecondition, "replaced"));
}

TEST_P(SnapshotOn, AnotherNumberOfComponents) {
  TestSave(root_.path(), Compression::kNone, /*components=*/3).Finish();
  EXPECT_TRUE(Fails(Follow(), Code::kInvalidArgument, "have 3 tensors"));
}

TEST_P(SnapshotOn, AStockSaveIsInTheOrderOfItsSecondNumbers) {
  PutFile(root_ / "snapshot.metadata", "compression: \"SNAPPY\"");
  for (const auto& [name, first] :
       {std::pair("0_0", 0), std::pair("0_1", 20), std::pair("1_0", 10)}) {
    PutFile(absl::StrCat(root_ / "chunks/chunk_", name, "_10"),
            Compressed(Compression::kSnappy,
                       RecordsOf(NumberedRows(first, first + 10))));
  }
  PutFile(root_ / "DONE", "");
  EXPECT_EQ(Must(Follow()), (Ints{0, 10, 20}));
}

}  // namespace
}  // namespace tfsnap
