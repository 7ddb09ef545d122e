#include "core/helpers/rows.h"

#include "core/testing/arrays.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

// Two elements, each of a vector of strings and a ragged array.
class TwoSentRows : public testing::Test {
 protected:
  static std::string Bytes(const Ints& values) {
    return std::string(Vector(values).plain());
  }

  absl::StatusOr<std::string> ReadAll() {
    std::string body;
    for (const std::string& piece : pieces_) {
      PutFixed<uint64_t>(&body, piece.size());
      body += piece;
    }
    HelperMessage message{{HelperMessage::kRows, int64_t(body.size())},
                          std::make_unique<char[]>(body.size())};
    body.copy(message.bytes.get(), body.size());
    SentRows rows;
    TFSNAP_TRY(rows.Open(std::move(message), layout_));
    std::string shown;
    while (!rows.empty()) {
      Arrays element;
      TFSNAP_ASSIGN(const int64_t number, rows.Next(&element));
      absl::StrAppend(&shown, *rows.kind_of_input(), number, ": ",
                      Show(element), "\n");
    }
    return shown;
  }

  const SentRows::Layout layout_ = {{DType::kString, 1}, {DType::kInt64, 1, 1}};
  // After the inputs, each column has its shapes, its lengths and its values.
  std::vector<std::string> pieces_ = {"item ",
                                      Bytes({4, 9}),  //
                                      Bytes({2, 0}),
                                      Bytes({1, 2}),
                                      "abc",  //
                                      Bytes({2, 1}),
                                      "",
                                      Bytes({5, 6, 7}),  //
                                      Bytes({3, 2}),
                                      "",
                                      Bytes({0, 0, 2, 0, 1})};
};

TEST_F(TwoSentRows, ComeOutWithTheirInputs) {
  EXPECT_EQ(Must(ReadAll()),
            "item 4: [2] 'a','bc'; [] {[3] 0,0,2; [2] 5,6}\n"
            "item 9: [0]; [] {[2] 0,1; [1] 7}\n");
}

TEST_F(TwoSentRows, AMissingPiece) {
  pieces_.pop_back();
  EXPECT_TRUE(Fails(ReadAll(), Code::kInternal));
}

TEST_F(TwoSentRows, APieceTooMany) {
  pieces_.emplace_back();
  EXPECT_TRUE(Fails(ReadAll(), Code::kInternal));
}

TEST_F(TwoSentRows, AShapeThatIsLargerThanTheMessage) {
  pieces_[5] = Bytes({int64_t{1} << 50, 1});
  EXPECT_TRUE(Fails(ReadAll(), Code::kInternal));
}

TEST_F(TwoSentRows, AStringThatIsCutShort) {
  pieces_[4] = "ab";
  EXPECT_TRUE(Fails(ReadAll(), Code::kInternal));
}

}  // namespace
}  // namespace tfsnap
