#include "core/base/files.h"

#include "core/base/durable_file.h"
#include "core/testing/checks.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

class FilesOn : public testing::TestWithParam<Medium> {
 protected:
  const ScratchFolder folder_{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Each, FilesOn,
                         testing::Values(Medium::kDisk, Medium::kStore));

TEST_P(FilesOn, ReadsAllThatWasAppendedWhateverTheGuess) {
  const auto file = Must(DurableFile::Create(folder_ / "a"));
  Must(file->Append("0123"));
  Must(file->Append("456789"));
  Must(file->Finish());
  EXPECT_EQ(Must(FileSize(folder_ / "a")), 10);
  for (const size_t guess : {1, 10, 11})
    EXPECT_EQ(Must(ReadFile(folder_ / "a", guess)), "0123456789");
}

TEST_P(FilesOn, TellsWhatIsThereFromWhatIsMissing) {
  PutFile(folder_ / "in/a", "");
  EXPECT_TRUE(Must(HasFile(folder_ / "in/a")));
  EXPECT_TRUE(Must(IsListed(folder_ / "in/a")));
  EXPECT_TRUE(Must(Exists(folder_ / "in")));
  EXPECT_EQ(Must(NamesIn(folder_ / "in")), std::vector<std::string>{"a"});
  EXPECT_FALSE(Must(HasFile(folder_ / "in/b")));
  EXPECT_FALSE(Must(IsListed(folder_ / "out/a")));
  EXPECT_TRUE(Fails(NamesIn(folder_ / "out"), Code::kNotFound));
  EXPECT_TRUE(Fails(ReadFile(folder_ / "b"), Code::kNotFound));
}

TEST(Files, AStoreThatIsDownDoesNotMakeAFileMissing) {
  const ScratchFolder folder(Medium::kStore);
  const Outage outage(folder.path());
  EXPECT_TRUE(Fails(HasFile(folder / "a"), Code::kUnavailable));
}

TEST(Files, StreamingAsksAStoreOnceForManySmallReads) {
  const ScratchFolder folder(Medium::kStore);
  std::string bytes, got(1010, '\0');
  for (int i = 0; i < 1000; ++i) bytes.push_back(i % 251);
  PutFile(folder / "a", bytes);
  const ReadAt read = Must(OpenForStreaming(folder / "a", 300));
  size_t at = 0;
  while (const size_t size = Must(read(at, 7, &got[at]))) at += size;
  EXPECT_EQ(got.substr(0, at), bytes);
  EXPECT_EQ(StoreReads(folder / "a"), 4);
}

TEST(Files, AMissingFileOfASnapshotIsDamage) {
  EXPECT_TRUE(Fails(InFile("/a", absl::NotFoundError("")), Code::kDataLoss,
                    "/a is missing"));
  EXPECT_EQ(InFile("/a", absl::UnavailableError("down")),
            absl::UnavailableError("down"));
}

}  // namespace
}  // namespace tfsnap
