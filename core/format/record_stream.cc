#include "core/format/record_stream.h"

#include <algorithm>

#include "core/base/buffer_pool.h"
#include "core/base/interrupts.h"
#include "core/base/size_of.h"

namespace tfsnap {

RecordStream::RecordStream(Compression compression, ReadAt read)
    : compression_(compression), read_(std::move(read)) {
  in_.emplace(compression_, read_, StockStream::Mark());
}

size_t RecordStream::Fill(char* out, size_t size) {
  size_t done = 0;
  while (done < size && !stop_) {
    const absl::StatusOr<size_t> got = in_->ReadSome(out + done, size - done);
    if (got.value_or(0) == 0) stop_ = got.status();
    done += got.value_or(0);
  }
  return done;
}

absl::Status RecordStream::AtOffset(const absl::Status& status) const {
  if (!absl::IsDataLoss(status)) return status;
  const bool is_plain = compression_ == Compression::kNone;
  return DataLoss("at byte ", offset_, is_plain ? "" : " after decompression",
                  ", ", status.message());
}

absl::Status RecordStream::SkipTo(int64_t offset) {
  constexpr int64_t kStep = 64 << 10;
  if (compression_ == Compression::kNone && offset - offset_ > kStep) {
    in_.emplace(compression_, read_, StockStream::Mark{offset, 0, nullptr});
    rest_.clear();
    stop_.reset();
    offset_ = offset;
  }
  for (std::optional<CtrlC> ctrl_c; offset_ < offset;) {
    if (rest_.empty()) {
      if (!ctrl_c) ctrl_c.emplace();
      TFSNAP_TRY(ctrl_c->Check());
      rest_.resize(std::min(kStep, offset - offset_));
      rest_.resize(Fill(rest_.data(), rest_.size()));
    }
    if (rest_.empty())
      return AtOffset(stop_->ok() ? DataLoss("it ends too soon") : *stop_);
    const int64_t passed = std::min<int64_t>(rest_.size(), offset - offset_);
    rest_.erase(0, passed);
    offset_ += passed;
  }
  return absl::OkStatus();
}

absl::StatusOr<Records> RecordStream::Read(size_t bytes) {
  Records records;
  // The size that the first record is known to have.
  for (size_t needed = kRecordHeader;;) {
    const size_t room = std::max({bytes, needed, rest_.size()});
    TFSNAP_ASSIGN(records.buffer, BufferPool::Shared()->Take(room));
    char* const data = records.buffer.get();
    const size_t kept = rest_.copy(data, room);
    absl::string_view left(data, kept + Fill(data + kept, room - kept));
    absl::Status damage;
    while (left.size() >= kRecordHeader) {
      const absl::StatusOr<uint64_t> size = ParseRecordHeader(left.data());
      if (!(damage = size.status()).ok()) break;
      needed = kRecordHeader + *size + kRecordFooter;
      if (needed > left.size()) break;
      const absl::string_view payload = left.substr(kRecordHeader, *size);
      if (!(damage = VerifyPayload(payload)).ok()) break;
      records.payloads.push_back(payload);
      left.remove_prefix(needed);
      offset_ += needed;
    }
    rest_.assign(left.data(), left.size());
    if (!records.payloads.empty()) return records;
    TFSNAP_TRY(AtOffset(damage));
    if (!stop_) continue;
    TFSNAP_TRY(AtOffset(*stop_));
    if (rest_.empty()) return records;
    return AtOffset(DataLoss("a record is cut short"));
  }
}

}  // namespace tfsnap
