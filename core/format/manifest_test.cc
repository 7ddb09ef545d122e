#include "core/format/manifest.h"

#include "core/base/coding.h"
#include "core/format/envelope.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

absl::StatusOr<Commits> ManifestWith(const std::string& commits,
                                     uint32_t compression = 1,
                                     uint32_t components = 2) {
  std::string header = "0123456789abcdef";
  PutFixed(&header, compression);
  PutFixed(&header, components);
  return ParseManifest(Wrap("MF", header + commits));
}

TEST(Manifest, HasTheDocumentedLayout) {
  std::string bytes;
  for (const uint32_t value : {7, 3}) PutFixed(&bytes, value);
  for (const uint64_t value : {10, 400, 500}) PutFixed(&bytes, value);
  for (const uint32_t value : {4, 99}) PutFixed(&bytes, value);
  PutFixed<uint64_t>(&bytes, 12345);
  PutFixed<uint32_t>(&bytes, 1);
  EXPECT_EQ((Commit{7, 3, 10, 400, 500, 4, 99, 12345, 1}).Encode(), bytes);

  const Commits manifest = Must(ManifestWith(bytes));
  EXPECT_EQ(manifest.header.identity, "0123456789abcdef");
  EXPECT_EQ(manifest.header.compression, Compression::kSnappy);
  EXPECT_EQ(manifest.commits.at(0).Encode(), bytes);
  EXPECT_EQ(manifest.commits.at(0).ChunkName(), "chunk_3_7_10");
}

TEST(Manifest, AnEntryThatIsCutShort) {
  EXPECT_TRUE(
      Fails(ManifestWith(Commit().Encode().substr(1)), Code::kDataLoss));
}

TEST(Manifest, MoreElementsThanBytes) {
  EXPECT_TRUE(
      Fails(ManifestWith(Commit{0, 0, 6, 5, 5, 1}.Encode()), Code::kDataLoss));
}

TEST(Manifest, NoComponents) {
  EXPECT_TRUE(Fails(ManifestWith("", 1, 0), Code::kDataLoss));
}

TEST(Manifest, ALaterCompression) {
  EXPECT_TRUE(Fails(ManifestWith("", 4), Code::kUnimplemented));
}

}  // namespace
}  // namespace tfsnap
