#include "core/write/chunk_writer.h"

#include "core/format/crc32c.h"

namespace tfsnap {
namespace {

constexpr size_t kBlockBytes = 32 << 10;

}  // namespace

absl::Status ChunkWriter::Add(const EncodedElement& element) {
  const absl::string_view bytes = element.bytes();
  // A large element is a block of its own: no copy here, and a point read of
  // its neighbours does not pay for it.
  const bool large = bytes.size() >= kBlockBytes;
  if (large && !block_.empty()) TFSNAP_TRY(WriteBlock(block_));
  for (size_t c = 0; c < element.tokens().size(); ++c) {
    builder_.AddRecord(c, element.tokens()[c]);
  }
  ++block_elements_;
  raw_bytes_ += bytes.size();
  if (large) return WriteBlock(bytes);
  block_.append(bytes.data(), bytes.size());
  return block_.size() >= kBlockBytes ? WriteBlock(block_) : absl::OkStatus();
}

absl::Status ChunkWriter::WriteBlock(absl::string_view raw) {
  if (!file_) {
    TFSNAP_ASSIGN(file_, DurableFile::Create(path_ + ".data"));
  }
  TFSNAP_ASSIGN(absl::string_view stored, encoder_.Encode(raw));
  TFSNAP_TRY(file_->Append(stored));
  builder_.EndBlock(block_elements_, stored.size(), raw.size(), Crc32c(stored));
  block_.clear();
  block_elements_ = 0;
  return absl::OkStatus();
}

absl::Status ChunkWriter::Finish(Commit* commit) {
  if (!block_.empty()) TFSNAP_TRY(WriteBlock(block_));
  BlockIndex& index = builder_.index();
  TFSNAP_ASSIGN(absl::string_view trailer, encoder_.Finish());
  index.stored.back() += trailer.size();
  index.crcs.back() = Crc32c(trailer, index.crcs.back());
  TFSNAP_TRY(file_->Append(trailer));
  // Both are written before either is synced, so one journal commit does.
  const std::string encoded = index.Encode();
  TFSNAP_ASSIGN(auto index_file, DurableFile::Create(path_ + ".index"));
  TFSNAP_TRY(index_file->Append(encoded));
  TFSNAP_TRY(index_file->StartWriteback());
  TFSNAP_TRY(file_->Finish());
  TFSNAP_TRY(index_file->Finish());
  commit->elements = index.elements.back();
  commit->stored_bytes = index.stored.back();
  commit->raw_bytes = index.raw.back();
  commit->block_elements = index.elements[1];
  commit->index_crc = Crc32c(encoded);
  return absl::OkStatus();
}

}  // namespace tfsnap
