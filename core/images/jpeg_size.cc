#include "core/images/jpeg_size.h"

#include "core/base/coding.h"

namespace tfsnap {
namespace {

enum Marker : uint8_t {
  kBaselineFrame = 0xc0,
  kExtendedFrame = 0xc1,
  kHuffmanTables = 0xc4,
  kFirstRestart = 0xd0,
  kImageStart = 0xd8,
  kImageEnd = 0xd9,
  kScan = 0xda,
  kQuantizationTables = 0xdb,
  kRestartInterval = 0xdd,
  kFirstApplication = 0xe0,
  kLastApplication = 0xef,
  kComment = 0xfe,
};

int BigEndian16(ByteReader* in) {
  return __builtin_bswap16(in->Fixed<uint16_t>());
}

// 0 if no marker comes next.
uint8_t NextMarker(ByteReader* in) {
  return in->Fixed<uint8_t>() == 0xff ? in->Fixed<uint8_t>() : 0;
}

std::optional<JpegSize> SizeInFrame(ByteReader frame) {
  const int bits = frame.Fixed<uint8_t>();
  const JpegSize size{BigEndian16(&frame), BigEndian16(&frame),
                      frame.Fixed<uint8_t>()};
  bool is_plain = bits == 8 && size.height > 0 && size.width > 0 &&
                  (size.components == 1 || size.components == 3);
  for (int c = 0; is_plain && c < size.components; ++c) {
    frame.Bytes(1);
    const int sampling = frame.Fixed<uint8_t>();
    frame.Bytes(1);
    const bool is_luma = c == 0 && size.components == 3;
    is_plain =
        sampling == 0x11 || (is_luma && (sampling == 0x21 || sampling == 0x22));
  }
  return is_plain && frame.ok() ? std::optional(size) : std::nullopt;
}

// Whether the only markers before the image's end are restarts, in their order.
bool RunsToTheEnd(absl::string_view scan) {
  int restarts = 0;
  for (size_t at = scan.find('\xff'); at < scan.size() && at + 1 < scan.size();
       at = scan.find('\xff', at + 2)) {
    const uint8_t marker = scan[at + 1];
    if (marker == kImageEnd) return true;
    if (marker != 0 && marker != kFirstRestart + restarts++ % 8) return false;
  }
  return false;
}

}  // namespace

std::optional<JpegSize> SizeOfPlainJpeg(absl::string_view file) {
  ByteReader in(file);
  std::optional<JpegSize> size;
  for (bool goes_on = NextMarker(&in) == kImageStart; goes_on;) {
    const uint8_t marker = NextMarker(&in);
    ByteReader segment(in.Bytes(BigEndian16(&in) - 2));
    if (!in.ok()) break;
    if (marker == kScan) {
      if (size && segment.Fixed<uint8_t>() == size->components &&
          RunsToTheEnd(in.rest()))
        return size;
      break;
    }
    if (marker == kBaselineFrame || marker == kExtendedFrame) {
      goes_on = !size && (size = SizeInFrame(segment));
    } else {
      goes_on = marker == kHuffmanTables || marker == kQuantizationTables ||
                marker == kRestartInterval || marker == kComment ||
                (marker >= kFirstApplication && marker <= kLastApplication);
    }
  }
  return std::nullopt;
}

}  // namespace tfsnap
