#include "kernels/read/pieces.h"

#include <algorithm>

#include "kernels/common/files.h"
#include "kernels/format/record.h"
#include "kernels/format/tensor_wire.h"

namespace tfsnap {
namespace {

// A local read should still be in the processor's cache when it is decoded. A
// remote one should outweigh the request's latency.
constexpr int64_t kLocalRead = 256 << 10;
constexpr int64_t kRemoteRead = 4 << 20;
constexpr int64_t kBlockBytes = 32 << 10;
// A span or an element of this size shares no piece. At worst a span reads the
// blocks at its ends again, and in return it can be read into its place.
constexpr int64_t kLargeSpan = 512 << 10;
constexpr int64_t kLargeElement = 128 << 10;

}  // namespace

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

absl::Status Piece::LoadOnce(ReadContext* context) {
  std::lock_guard lock(mu_);
  if (!loaded_) {
    status_ = Read(context);
    loaded_.store(true, std::memory_order_release);
  }
  return status_;
}

absl::Status Piece::Read(ReadContext* context) {
  TFSNAP_ASSIGN(auto index, context->indexes.Get(chunk_));
  const Offsets& units =
      tallied_ < 0 ? index->index.elements : index->index.tokens.at(tallied_);
  const size_t first = FindBlock(units, begin_);
  const size_t end = FindBlock(units, end_ - 1) + 1;
  first_unit_ = units[first];
  TFSNAP_TRY(context->disk.Watch([&] {
    return chunk_->Read(*index, first, end, context->pool.get(), &elements_);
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

absl::Status PiecePlanner::Plan(const Span& span, std::vector<Cut>* cuts,
                                int64_t* bytes) {
  const auto* source = static_cast<const Source*>(span.leaf);
  if (source->columns().empty()) {
    cuts->push_back(
        {nullptr, source, span.first, 0, span.count, span.epoch, 0});
    *bytes += 16 * span.count;
    return absl::OkStatus();
  }
  const bool packed = source->row_length() > 0;
  const int64_t scale = packed ? source->row_length() : 1;
  const Offsets& starts = source->starts();
  const int64_t wanted_end = (span.first + span.count) * scale;
  const int64_t span_end = std::min(wanted_end, starts.back());
  for (int64_t at = span.first * scale; at < span_end;) {
    const size_t c = FindBlock(starts, at);
    Chunk* chunk = source->chunks()[c];
    TFSNAP_ASSIGN(Chunk::Sizes sizes, chunk->sizes());
    const int64_t base = starts[c], units = starts[c + 1] - base;
    const int64_t unit_bytes = std::max<int64_t>(sizes.raw_bytes / units, 1);

    const auto run = [&](int64_t read) {
      // Whole blocks, if the elements are of one size, so none is read twice.
      const int64_t block = packed ? 1 : sizes.block_elements;
      return std::max<int64_t>(read / unit_bytes / block, 1) * block;
    };
    if (chunk->ours() && !source->remote() && !packed &&
        (unit_bytes >= kLargeElement ||
         Times(span.count, unit_bytes) >= kLargeSpan)) {
      const int64_t first = at - base, step = run(kLocalRead);
      const int64_t count =
          std::min({step - first % step, units - first, span_end - at});
      cuts->push_back({std::make_shared<Piece>(chunk, -1, first, first + count,
                                               count * unit_bytes),
                       source, at, first, count, span.epoch, 0,
                       /*alone=*/true});
      *bytes += count * unit_bytes;
      at += count;
      continue;
    }

    int64_t begin = at, end = span_end;
    if (span.access == Span::kWindowed) {
      begin = std::max(span.run_begin * scale, base);
      end = span.run_end * scale;
    } else if (span.access != Span::kPoint &&
               (span.stride == 1 ||
                Times(span.stride, unit_bytes * scale) < 2 * kBlockBytes)) {
      const int64_t step =
          run(source->remote() && span.access == Span::kInOrder ? kRemoteRead
                                                                : kLocalRead);
      begin = at - (at - base) % step;
      end = begin + step;
    }
    end = std::min(end, base + units);

    const Key key(source, begin);
    auto kept = kept_.find(key);
    if (kept == kept_.end() || kept->second.end != end) {
      if (kept != kept_.end()) Drop(key);
      const int64_t size = (end - begin) * unit_bytes + kBlockBytes;
      while (kept_bytes_ + size > capacity_ && !by_age_.empty()) {
        Drop(Key(by_age_.front()));
      }
      auto piece =
          std::make_shared<Piece>(chunk, packed ? source->columns()[0] : -1,
                                  begin - base, end - base, size);
      kept_bytes_ += size;
      kept = kept_
                 .emplace(key, Kept{std::move(piece), end, end - begin,
                                    by_age_.insert(by_age_.end(), key)})
                 .first;
      if (span.access == Span::kPoint || span.stride > 1) *bytes += size;
    }
    const int64_t count = std::min(end, span_end) - at;
    cuts->push_back({kept->second.piece, source, at, at - base, count,
                     span.epoch,
                     at + count == span_end ? wanted_end - span_end : 0});
    *bytes += count * unit_bytes;
    at += count;
    if ((kept->second.untaken -= count) <= 0) Drop(key);
  }
  return absl::OkStatus();
}

void PiecePlanner::Drop(const Key& key) {
  const auto kept = kept_.find(key);
  kept_bytes_ -= kept->second.piece->bytes();
  by_age_.erase(kept->second.age);
  kept_.erase(kept);
}

}  // namespace tfsnap
