// CRC32C, with the instruction chosen at run time.
#ifndef TFSNAP_CORE_FORMAT_CRC32C_H_
#define TFSNAP_CORE_FORMAT_CRC32C_H_

#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"

namespace tfsnap {

// The checksum of `bytes`, following bytes whose checksum was `crc`.
uint32_t Crc32c(absl::string_view bytes, uint32_t crc = 0);

// The form in which TFRecord files and tables store a checksum.
inline uint32_t MaskCrc(uint32_t crc) {
  return ((crc >> 15) | (crc << 17)) + 0xa282ead8u;
}

// The ways in which this processor can compute Crc32c, the fastest first.
using CrcMethod = uint32_t (*)(absl::string_view bytes, uint32_t crc);
std::vector<CrcMethod> CrcMethods();

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_CRC32C_H_
