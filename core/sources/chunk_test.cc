#include "core/sources/chunk.h"

#include <fcntl.h>

#include "core/format/record.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"
#include "core/testing/snapshots.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

class OneElement : public testing::Test {
 protected:
  void Save(const std::vector<Ints>& rows, Compression compression) {
    std::vector<Arrays> elements;
    for (const Ints& row : rows) elements.push_back({Vector(row)});
    const Commit commit =
        TestSave(root_.path(), compression, 1).AddChunk(elements);
    chunk_.emplace(std::make_shared<ChunkFolder>(ChunkFolder{
                       root_.path(), {"", compression, 1}, nullptr}),
                   commit);
  }

  absl::StatusOr<Ints> Read(int64_t element) {
    Elements out;
    TFSNAP_TRY(chunk_->ReadOne(Must(chunk_->Index())->index, element,
                               pool_.get(), &out));
    return IntsOf(Must(FromPayload(NextPayload(&out.starts[0]))));
  }

  // The second time through, the block is known.
  void ExpectEach(const std::vector<Ints>& rows, Compression compression) {
    Save(rows, compression);
    for (size_t i = 0; i < 2 * rows.size(); ++i)
      EXPECT_EQ(Must(Read(i % rows.size())), rows[i % rows.size()]);
  }

  const ScratchFolder root_;
  const std::shared_ptr<BufferPool> pool_ = BufferPool::Shared();
  std::optional<Chunk> chunk_;
};

TEST_F(OneElement, AmongOthersOfItsSize) {
  ExpectEach({{1, 2}, {3, 4}, {5, 6}}, Compression::kNone);
}

TEST_F(OneElement, OfTheAverageSizeAmongOthers) {
  ExpectEach({{1, 2}, {3}, {4, 5, 6}, {7, 8}}, Compression::kNone);
}

TEST_F(OneElement, InACompressedBlock) {
  ExpectEach({Ints(99, 1), Ints(99, 2), Ints(99, 3)}, Compression::kSnappy);
}

TEST_F(OneElement, ThatIsDamagedAfterItsBlockWasChecked) {
  ExpectEach({{1, 2}, {3, 4}}, Compression::kNone);
  ASSERT_TRUE(OpenFile::At(chunk_->path(), O_WRONLY)->Write(30, "x"));
  EXPECT_FALSE(Read(0).ok());
}

}  // namespace
}  // namespace tfsnap
