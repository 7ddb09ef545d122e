#include "core/format/envelope.h"

#include "core/base/coding.h"
#include "zlib.h"

namespace tfsnap {
namespace {

constexpr absl::string_view kMagic = "TFSNAP";

uint32_t Checksum(absl::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace

std::string Wrap(absl::string_view kind, absl::string_view payload,
                 uint32_t version) {
  std::string file = absl::StrCat(kMagic, kind);
  PutFixed(&file, version);
  file.append(payload.data(), payload.size());
  PutFixed(&file, Checksum(file));
  return file;
}

absl::StatusOr<absl::string_view> Unwrap(absl::string_view kind,
                                         absl::string_view file,
                                         uint32_t* version) {
  if (file.size() < 16) return DataLoss("it is cut short");
  ByteReader in(file.substr(0, file.size() - 4));
  if (Checksum(in.rest()) != Load<uint32_t>(&file[file.size() - 4])) {
    return DataLoss("it fails its checksum");
  }
  if (in.Bytes(kMagic.size()) != kMagic || in.Bytes(2) != kind) {
    return DataLoss("it is another kind of file");
  }
  const uint32_t found = in.Fixed<uint32_t>(), latest = version ? *version : 1;
  if (found < 1 || found > latest) {
    return absl::UnimplementedError(
        absl::StrCat("it has format version ", found,
                     ", and this release reads up to version ", latest));
  }
  if (version) *version = found;
  return in.rest();
}

}  // namespace tfsnap
