#include "core/format/record.h"

#include "core/format/crc32c.h"

namespace tfsnap {

void PutRecordHeader(char* record, size_t size) {
  Store<uint64_t>(record, size);
  Store(record + 8, MaskCrc(Crc32c({record, 8})));
}

uint32_t SealRecord(char* record, size_t size) {
  PutRecordHeader(record, size);
  const uint32_t crc = Crc32c({record + kRecordHeader, size});
  Store(record + kRecordHeader + size, MaskCrc(crc));
  return crc;
}

absl::StatusOr<uint64_t> ParseRecordHeader(const char* header) {
  const uint64_t size = Load<uint64_t>(header);
  if (Load<uint32_t>(header + 8) != MaskCrc(Crc32c({header, 8})) ||
      size > kMaxPayload) {
    return DataLoss("a record's length fails its checksum");
  }
  return size;
}

absl::Status VerifyPayload(absl::string_view payload) {
  if (Load<uint32_t>(payload.data() + payload.size()) !=
      MaskCrc(Crc32c(payload))) {
    return DataLoss("a record fails its checksum");
  }
  return absl::OkStatus();
}

absl::Status SplitElements(absl::string_view bytes, uint64_t elements,
                           int components, bool verify,
                           std::vector<const char*>* starts) {
  if (components <= 0) return DataLoss("an element has no tensors");
  ByteReader in(bytes);
  for (uint64_t element = 0; element < elements; ++element) {
    starts->push_back(in.rest().data());
    for (int component = 0; component < components; ++component) {
      const absl::string_view header = in.Bytes(kRecordHeader);
      if (!in.ok()) return DataLoss("a block ends before its last record");
      if (verify) TFSNAP_TRY(ParseRecordHeader(header.data()).status());
      const absl::string_view payload = in.Bytes(Load<uint64_t>(header.data()));
      in.Bytes(kRecordFooter);
      if (!in.ok()) return DataLoss("a block ends inside a record");
      if (verify) TFSNAP_TRY(VerifyPayload(payload));
    }
  }
  if (!in.empty()) return DataLoss("a block has more records than it should");
  return absl::OkStatus();
}

}  // namespace tfsnap
