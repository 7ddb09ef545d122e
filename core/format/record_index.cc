#include "core/format/record_index.h"

#include "core/base/coding.h"
#include "core/format/block_index.h"
#include "core/format/crc32c.h"
#include "core/format/envelope.h"

namespace tfsnap {

absl::StatusOr<std::string> IndexRecords(
    ReadAt read, const std::function<absl::Status(int64_t)>& proceed) {
  constexpr int64_t kReadBytes = 512 << 10, kBlockBytes = 32 << 10;
  RecordStream in(Compression::kNone, std::move(read));
  IndexBuilder builder(/*components=*/0);
  int64_t count = 0, bytes = 0;
  uint32_t crc = 0;
  const auto end_block = [&] {
    if (count > 0) builder.EndBlock(count, bytes, bytes, crc);
    count = bytes = crc = 0;
  };
  for (;;) {
    const int64_t before = in.offset();
    TFSNAP_ASSIGN(const Records records, in.Read(kReadBytes));
    if (records.payloads.empty()) break;
    for (const absl::string_view payload : records.payloads) {
      const absl::string_view record = WholeRecord(payload);
      crc = Crc32c(record, crc);
      ++count;
      if ((bytes += record.size()) >= kBlockBytes) end_block();
    }
    TFSNAP_TRY(proceed(in.offset() - before));
  }
  end_block();

  const BlockIndex& index = builder.index();
  const std::string blocks = index.Encode();
  std::string summary;
  PutFixed<uint64_t>(&summary, index.elements.back());
  PutFixed<uint64_t>(&summary, index.raw.back());
  PutFixed<uint32_t>(&summary, index.blocks() ? index.elements[1] : 1);
  PutFixed(&summary, Crc32c(blocks));
  return Wrap("RI", summary) + blocks;
}

absl::StatusOr<Commit> ParseRecordSummary(absl::string_view index) {
  TFSNAP_ASSIGN(const absl::string_view payload,
                Unwrap("RI", index.substr(0, kRecordSummaryBytes)));
  ByteReader in(payload);
  const uint64_t records = in.Fixed<uint64_t>(), bytes = in.Fixed<uint64_t>();
  Commit commit;
  commit.block_elements = in.Fixed<uint32_t>();
  commit.index_crc = in.Fixed<uint32_t>();
  if (!in.ok() || bytes > kMaxTotal || records > bytes / kRecordHeader ||
      commit.block_elements == 0)
    return DataLoss("its summary is malformed");
  commit.elements = records;
  commit.stored_bytes = commit.raw_bytes = bytes;
  return commit;
}

}  // namespace tfsnap
