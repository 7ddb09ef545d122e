#include "core/images/jpeg_size.h"

#include "core/testing/checks.h"

namespace tfsnap {
namespace {

using std::string_literals::operator""s;

// A grey picture of 258 by 7 pixels.
std::string Jpeg(const std::string& scan, char frame = '\xc0') {
  return "\xff\xd8\xff"s + frame + "\0\x0b\x08\x01\x02\0\x07\x01\x01\x11\0"s +
         "\xff\xda\0\x03\x01"s + scan;
}

TEST(SizeOfPlainJpeg, IsInTheFrame) {
  const auto size =
      SizeOfPlainJpeg(Jpeg("a\xff\0z\xff\xd0\xff\xd1\xff\xd9 more"s));
  ASSERT_TRUE(size);
  EXPECT_EQ(std::tuple(size->height, size->width, size->components),
            std::tuple(258, 7, 1));
}

TEST(SizeOfPlainJpeg, NotOfAFileThatIsCutAnywhere) {
  const std::string whole = Jpeg("data\xff\xd9");
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_FALSE(SizeOfPlainJpeg(whole.substr(0, size)));
}

TEST(SizeOfPlainJpeg, NotWithAnotherMarkerInItsScanOrWhenProgressive) {
  EXPECT_FALSE(SizeOfPlainJpeg(Jpeg("\xff\xc4\xff\xd9")));
  EXPECT_FALSE(SizeOfPlainJpeg(Jpeg("\xff\xd1\xff\xd9")));
  EXPECT_FALSE(SizeOfPlainJpeg(Jpeg("\xff\xd9", '\xc2')));
}

}  // namespace
}  // namespace tfsnap
