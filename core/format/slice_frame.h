// A file of appended slices; docs/slices.md draws it. It is an envelope of the
// kind "AS" around 16 random bytes, and then a frame for each append.
#ifndef TFSNAP_CORE_FORMAT_SLICE_FRAME_H_
#define TFSNAP_CORE_FORMAT_SLICE_FRAME_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/base/status.h"

namespace tfsnap {

inline constexpr absl::string_view kSliceFileMagic = "TFSNAPAS";
constexpr size_t kSliceFileHeader = 32;
constexpr size_t kFrameHeader = 24;
// A value is one protocol buffer, in a table block with 32-bit offsets.
constexpr int64_t kMaxSliceValue = (int64_t{1} << 31) - (1 << 20);

struct SliceEntry {
  struct Dim {
    int64_t size, start, length;  // A length of -1 is the whole dimension.
  };

  std::string name;
  int dtype = 0;
  std::vector<Dim> dims;
  int64_t value_size = 0;
  uint32_t value_crc = 0;

  // Whether the slice lies within the shape, and the shape is not too large.
  bool Valid() const;
};

struct FrameHeader {
  uint64_t entries_size, values_size;
  uint32_t entries_crc;

  // It has a checksum of its own, so the sizes can be trusted to say whether
  // the frame is all there: that tells a torn tail from damage.
  static absl::StatusOr<FrameHeader> Parse(const char* bytes);
};

// All of a frame but the values, which follow in the entries' order.
std::string EncodeFrameStart(const std::vector<SliceEntry>& entries);

absl::StatusOr<std::vector<SliceEntry>> ParseEntries(const FrameHeader& header,
                                                     absl::string_view bytes);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_SLICE_FRAME_H_
