#include "core/format/stock_stream.h"

#include "core/testing/arrays.h"
#include "core/testing/checks.h"
#include "core/testing/snapshots.h"

namespace tfsnap {
namespace {

class StockFile : public testing::TestWithParam<Compression> {
 protected:
  absl::StatusOr<ChunkIndex> Scan(int components = 2) {
    return ScanStock(GetParam(), components, read_, absl::OkStatus);
  }

  // Large enough for several blocks, and for several of snappy's frames.
  const std::string raw_ = RecordsOf(
      std::vector<Arrays>(60, {Int64Scalar(1), Vector(Range(0, 700))}));
  std::string file_ = Compressed(GetParam(), raw_);
  const ReadAt read_ = [this](int64_t offset, size_t size, char* out) {
    return file_.copy(out, size, std::min<size_t>(offset, file_.size()));
  };
};
INSTANTIATE_TEST_SUITE_P(Each, StockFile,
                         testing::Values(Compression::kNone,
                                         Compression::kSnappy,
                                         Compression::kGzip));

TEST_P(StockFile, IsReadFromEachMarkOfItsScan) {
  const auto [index, marks] = Must(Scan());
  EXPECT_EQ(index.elements.back(), 60);
  EXPECT_EQ(index.tokens.at(1).back(), 60 * 700);
  for (size_t b = 0; b < index.blocks(); ++b) {
    std::string rest(raw_.size(), '\0');
    StockStream stream(GetParam(), read_, marks.at(b));
    rest.resize(Must(stream.Read(rest.data(), rest.size())));
    EXPECT_TRUE(rest == raw_.substr(index.raw[b])) << b;
  }
}

TEST_P(StockFile, CutShort) {
  file_.pop_back();
  EXPECT_TRUE(Fails(Scan(), Code::kDataLoss));
}

TEST_P(StockFile, AChangedByte) {
  file_[file_.size() / 2] ^= 1;
  EXPECT_TRUE(Fails(Scan(), Code::kDataLoss));
}

TEST_P(StockFile, EndsWithinAnElement) {
  EXPECT_TRUE(Fails(Scan(/*components=*/7), Code::kDataLoss));
}

}  // namespace
}  // namespace tfsnap
