#include "core/fetch/block_read.h"

#include "core/base/files.h"
#include "core/base/interrupts.h"
#include "core/format/record.h"
#include "core/format/tensor_wire.h"

namespace tfsnap {

absl::StatusOr<std::shared_ptr<const ChunkIndex>> RecentIndexes::Get(
    Chunk* chunk) {
  TFSNAP_ASSIGN(auto index, chunk->Index());
  const auto weight = [](const auto& kept) {
    return kept->index.blocks() + 16;
  };
  std::lock_guard lock(mu_);
  if (kept_.emplace(chunk, index).second) {
    order_.push_back(chunk);
    blocks_ += weight(index);
  }
  for (; blocks_ > capacity_ && order_.size() > 1; order_.pop_front()) {
    blocks_ -= weight(kept_.extract(order_.front()).mapped());
  }
  return index;
}

absl::Status BlockRead::LoadOnce(ReadContext* context) {
  TFSNAP_ASSIGN(const auto lock, LockInSteps(mu_));
  if (!loaded_) {
    status_ = Read(context);
    loaded_.store(status_.ok() || IsBadData(status_),
                  std::memory_order_release);
  }
  return status_;
}

absl::Status BlockRead::Read(ReadContext* context) {
  TFSNAP_ASSIGN(auto index, context->indexes.Get(chunk_));
  const Offsets& units =
      tallied_ < 0 ? index->index.elements : index->index.tokens.at(tallied_);
  const size_t first = FindBlock(units, begin_);
  const size_t end = FindBlock(units, end_ - 1) + 1;
  first_unit_ = is_single() ? begin_ : units[first];
  element_bytes_ = (index->index.raw[end] - index->index.raw[first]) /
                   (index->index.elements[end] - index->index.elements[first]);
  elements_ = {};
  BufferPool* const pool = context->pool.get();
  TFSNAP_TRY(context->disk.Watch(bytes(), [&] {
    return is_single() ? chunk_->ReadOne(index->index, begin_, pool, &elements_)
                       : chunk_->Read(*index, first, end, pool, &elements_);
  }));
  if (tallied_ < 0) return absl::OkStatus();
  token_starts_ = {0};
  WireTensor tokens;
  for (const char* record : elements_.starts) {
    for (int i = 0; i < tallied_; ++i) NextPayload(&record);
    if (!ParseTokens(NextPayload(&record), &tokens)) break;
    token_starts_.push_back(token_starts_.back() + tokens.count);
  }
  if (token_starts_.back() == units[end] - first_unit_) return absl::OkStatus();
  return InFile(chunk_->path(), DataLoss("its tokens differ from its index"));
}

}  // namespace tfsnap
