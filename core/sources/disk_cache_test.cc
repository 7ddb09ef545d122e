#include "core/sources/disk_cache.h"

#include <filesystem>

#include "core/base/threads.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"
#include "core/testing/programs.h"
#include "core/testing/snapshots.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

class CachedStore : public testing::Test {
 protected:
  CachedStore() { SaveNumbered(root_.path(), 0, 1500, 500); }

  // Each call opens the snapshot and the cache anew, as another process would.
  Ints Read(int64_t bytes = 1 << 20) {
    ViewSource source = SourceOf({}, {kIds});
    const auto snapshot = std::make_shared<Snapshot>(
        root_.path(), 2, /*wait=*/false, "", "",
        std::make_shared<DiskCache>(cache_.path(), bytes));
    source.open = [snapshot](int64_t, int) { return snapshot; };
    source.steps.push_back("batch 250 0");
    source.columns = {Int64Column({-1})};
    return Must(Drain(*TestProgram(source, {"elements 0 0 0 0"}).Start()));
  }
  int ChunkReads() { return StoreReads(root_ / "chunks/"); }

  const ScratchFolder root_{Medium::kStore}, cache_;
};

TEST_F(CachedStore, ASecondReaderFetchesNoChunk) {
  EXPECT_EQ(Read(), Range(0, 1500));
  const int fetched = ChunkReads();
  EXPECT_GT(fetched, 0);
  EXPECT_EQ(Read(), Range(0, 1500));
  EXPECT_EQ(ChunkReads(), fetched);
}

TEST_F(CachedStore, DamagedEntriesAreFetchedAgain) {
  Read();
  for (const std::string& name : Must(NamesIn(cache_.path())))
    FlipByte(cache_ / name, Must(FileSize(cache_ / name)) / 2);
  const int fetched = ChunkReads();
  EXPECT_EQ(Read(), Range(0, 1500));
  EXPECT_GT(ChunkReads(), fetched);
}

TEST_F(CachedStore, ReadersThatShareASmallOneKeepToItsSize) {
  constexpr int64_t kLimit = 80'000;  // Less than the chunks take.
  Must(ParallelFor(3, [&](size_t) {
    EXPECT_EQ(Read(kLimit), Range(0, 1500));
    return absl::OkStatus();
  }));
  int64_t used = 0;
  for (const std::string& name : Must(NamesIn(cache_.path())))
    used += Must(FileSize(cache_ / name));
  EXPECT_GT(used, kLimit / 4);
  EXPECT_LE(used, kLimit);
}

TEST(DiskCache, MakesRoomFromTheEntryThatWasUsedLongestAgo) {
  const ScratchFolder folder;
  PutFile(folder / "mine", "");
  for (const auto& [name, hours] : {std::pair("a-1", 2), std::pair("b-1", 1)}) {
    ASSERT_TRUE(DiskCache(folder.path(), 1 << 20).Add(name, 400'000));
    std::filesystem::last_write_time(
        folder / name + ".tfsnap",
        std::filesystem::file_time_type::clock::now() -
            std::chrono::hours(hours));
  }
  DiskCache cache(folder.path(), 1 << 20);
  ASSERT_TRUE(cache.Add("c-1", 400'000));
  EXPECT_FALSE(cache.Find("a-1"));
  EXPECT_TRUE(cache.Find("b-1"));
  EXPECT_TRUE(Must(Exists(folder / "mine")));
}

}  // namespace
}  // namespace tfsnap
