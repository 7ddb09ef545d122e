#include "core/format/record_stream.h"

#include "core/format/record_index.h"
#include "core/testing/checks.h"
#include "core/testing/snapshots.h"

namespace tfsnap {
namespace {

class TFRecordFile : public testing::TestWithParam<Compression> {
 protected:
  static constexpr int64_t kCount = 300,
                           kBytes = kRecordHeader + 1000 + kRecordFooter;

  static std::string AllRecords() {
    std::string all;
    for (int n = 0; n < kCount; ++n) {
      std::string record(kBytes, static_cast<char>(n));
      SealRecord(record.data(), 1000);
      all += record;
    }
    return all;
  }
  // The first byte of each record, up to the end or to an error.
  std::string FirstBytes(int64_t from) {
    RecordStream stream(GetParam(), read_);
    std::string found;
    for (status_ = stream.SkipTo(from * kBytes); status_.ok();) {
      const absl::StatusOr<Records> records = stream.Read(5000);
      status_ = records.status();
      if (!records.ok() || records->payloads.empty()) break;
      for (const absl::string_view payload : records->payloads)
        found += payload[0];
    }
    return found;
  }

  std::string raw_ = AllRecords(), file_ = Compressed(GetParam(), raw_);
  absl::Status status_;
  const ReadAt read_ = [this](int64_t offset, size_t size, char* out) {
    return file_.copy(out, size, std::min<size_t>(offset, file_.size()));
  };
};
INSTANTIATE_TEST_SUITE_P(Each, TFRecordFile,
                         testing::Values(Compression::kNone,
                                         Compression::kGzip));

TEST_P(TFRecordFile, IsReadFromAnyRecord) {
  const std::string all = FirstBytes(0);
  ASSERT_EQ(all.size(), size_t{kCount});
  for (const int64_t from : {int64_t{1}, int64_t{200}, kCount}) {
    EXPECT_EQ(FirstBytes(from), all.substr(from));
    EXPECT_TRUE(status_.ok());
  }
}

TEST_P(TFRecordFile, TwoFilesJoinedAreOne) {
  file_ += file_;
  EXPECT_EQ(FirstBytes(0).size(), size_t{2 * kCount});
}

TEST_P(TFRecordFile, TheRecordsBeforeAChangedByteCome) {
  raw_[7 * kBytes + 50] ^= 1;
  file_ = Compressed(GetParam(), raw_);
  EXPECT_EQ(FirstBytes(0).size(), 7u);
  EXPECT_TRUE(
      Fails(status_, Code::kDataLoss, absl::StrCat("at byte ", 7 * kBytes)));
}

TEST_P(TFRecordFile, CutShort) {
  file_.pop_back();
  FirstBytes(0);
  EXPECT_TRUE(Fails(status_, Code::kDataLoss));
}

TEST_P(TFRecordFile, OnlyAPlainOneHasAnIndex) {
  const auto index =
      IndexRecords(read_, [](int64_t) { return absl::OkStatus(); });
  ASSERT_EQ(index.ok(), GetParam() == Compression::kNone);
  if (!index.ok()) return;
  EXPECT_EQ(Must(ParseRecordSummary(*index)).elements, kCount);
  EXPECT_TRUE(Fails(ParseRecordSummary(index->substr(1)), Code::kDataLoss));
}

}  // namespace
}  // namespace tfsnap
