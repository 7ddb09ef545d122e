#include "core/format/record.h"

#include "core/testing/checks.h"

namespace tfsnap {
namespace {

class TwoRecords : public testing::Test {
 protected:
  TwoRecords() {
    for (const std::string payload : {"abc", ""}) {
      std::string record = std::string(kRecordHeader, '\0') + payload + "....";
      SealRecord(record.data(), payload.size());
      bytes_ += record;
    }
  }
  absl::Status Split(int elements) {
    return SplitElements(bytes_, elements, 1, /*verify=*/true, &starts_);
  }

  std::string bytes_;
  std::vector<const char*> starts_;
};

TEST_F(TwoRecords, GiveTheirPayloadsBack) {
  Must(Split(2));
  const char* record = starts_[0];
  EXPECT_EQ(NextPayload(&record), "abc");
  EXPECT_EQ(record, starts_[1]);
  EXPECT_EQ(NextPayload(&record), "");
}

TEST_F(TwoRecords, ADamagedLength) {
  bytes_[0] ^= 1;
  EXPECT_TRUE(Fails(Split(2), Code::kDataLoss, "length fails its checksum"));
}

TEST_F(TwoRecords, ADamagedPayload) {
  bytes_[kRecordHeader] ^= 1;
  EXPECT_TRUE(Fails(Split(2), Code::kDataLoss, "record fails its checksum"));
}

TEST_F(TwoRecords, ACutFooter) {
  bytes_.pop_back();
  EXPECT_TRUE(Fails(Split(2), Code::kDataLoss, "ends inside a record"));
}

TEST_F(TwoRecords, TooFew) {
  EXPECT_TRUE(Fails(Split(3), Code::kDataLoss, "ends before its last"));
}

TEST_F(TwoRecords, TooMany) {
  EXPECT_TRUE(Fails(Split(1), Code::kDataLoss, "more records"));
}

}  // namespace
}  // namespace tfsnap
