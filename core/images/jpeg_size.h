// Tells which JPEG files can be decoded in part.
#ifndef TFSNAP_CORE_IMAGES_JPEG_SIZE_H_
#define TFSNAP_CORE_IMAGES_JPEG_SIZE_H_

#include <optional>

#include "absl/strings/string_view.h"

namespace tfsnap {

struct JpegSize {
  int height, width, components;
};

// The size of a *plain* JPEG: one that is grey, or 4:4:4, 4:2:2 or 4:2:0, and
// has one sequential scan that runs to the file's end marker. A decoder that
// stops after some of its rows then misses no error that the others hold.
std::optional<JpegSize> SizeOfPlainJpeg(absl::string_view file);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_IMAGES_JPEG_SIZE_H_
