// The records of a TFRecord file, from its start or from a known offset.
#ifndef TFSNAP_CORE_FORMAT_RECORD_STREAM_H_
#define TFSNAP_CORE_FORMAT_RECORD_STREAM_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/format/record.h"
#include "core/format/stock_stream.h"

namespace tfsnap {

// Consecutive records, checked.
struct Records {
  std::shared_ptr<char> buffer;
  std::vector<absl::string_view> payloads;
};

// A payload with its frame.
inline absl::string_view WholeRecord(absl::string_view payload) {
  return {payload.data() - kRecordHeader,
          kRecordHeader + payload.size() + kRecordFooter};
}

// Offsets count the bytes after decompression. After an error it must only be
// destroyed.
class RecordStream {
 public:
  RecordStream(Compression compression, ReadAt read);

  // Of the next record.
  int64_t offset() const { return offset_; }

  // Goes forward. In a compressed file, that reads all that lies between.
  absl::Status SkipTo(int64_t offset);

  // About `bytes` of records, at least one, or none at the end. Those before a
  // damaged one come first, and the next call gives DataLoss with its offset.
  absl::StatusOr<Records> Read(size_t bytes);

 private:
  // Says how many bytes it has read. They are fewer if it has set `stop_`.
  size_t Fill(char* out, size_t size);
  absl::Status AtOffset(const absl::Status& status) const;

  const Compression compression_;
  const ReadAt read_;
  std::optional<StockStream> in_;
  int64_t offset_ = 0;
  std::string rest_;                  // Read, from `offset_` on.
  std::optional<absl::Status> stop_;  // Why there is nothing after that.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_RECORD_STREAM_H_
