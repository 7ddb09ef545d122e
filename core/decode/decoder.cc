#include "core/decode/decoder.h"

#include "core/base/files.h"
#include "core/base/size_of.h"
#include "core/decode/element_builder.h"

namespace tfsnap {
namespace {

bool TakesWholeElements(const RowsInRead& rows, size_t outputs) {
  const std::vector<int>& columns = rows.list->ColumnsIn(rows.read->chunk());
  for (int c = 0; c < SizeOf(columns); ++c) {
    if (columns[c] != c) return false;
  }
  return columns.size() == outputs &&
         SizeOf(columns) == rows.read->chunk().components();
}

// In a shuffle each row is two cache misses, for where it starts and for its
// bytes, so those of the rows to come are asked for early.
[[gnu::always_inline]] inline void PrefetchAfter(
    const std::vector<RowsInRead>& by_read, size_t i) {
  constexpr size_t kAhead = 8;
  constexpr int64_t kMostBytes = 5 << 10;
  const auto start = [&](size_t n) {
    return n < by_read.size() && by_read[n].read
               ? by_read[n].read->PeekStart(by_read[n].in_chunk)
               : nullptr;
  };
  if (const auto* later = start(i + 2 * kAhead)) __builtin_prefetch(later);
  if (const auto* sooner = start(i + kAhead)) {
    for (int line = 0; line < 6; ++line)
      __builtin_prefetch(*sooner + 64 * line);
  }
  // The processor's own prefetch is slow to start, and stops at each page.
  if (const auto* next = start(i + 1)) {
    const int64_t size =
        std::min(by_read[i + 1].read->element_bytes(), kMostBytes);
    for (int64_t at = 6 * 64; at < size; at += 64)
      __builtin_prefetch(*next + at, 0, 2);
  }
}

}  // namespace

absl::Status Blame(const RowsInRead& rows, const absl::Status& status) {
  if (status.ok() || !rows.read) return status;
  const std::string& path = rows.read->chunk().path();
  if (!absl::IsInvalidArgument(status)) return InFile(path, status);
  return InvalidArgument("Reading ", path, ": ", status.message(), ".");
}

absl::Status Decoder::Decode(Dims batch, std::vector<RowsInRead> by_read,
                             Arrays* out) {
  if (window_ > 0) batch.push_back(window_);
  ReadContext& context = loader_.context();
  BufferPool* const pool = context.pool.get();
  ElementBuilder builder(specs_, batch, with_index_, pool);
  for (size_t i = 0, ahead = 1, singles = 0; i < by_read.size(); ++i) {
    if (i >= singles && by_read[i].alone && !loader_.ReadsWait())
      singles =
          i + loader_.LoadSingles(absl::MakeConstSpan(by_read).subspan(i));
    if (i + 1 >= ahead && loader_.ReadsWait()) {
      ahead = i + 1 +
              loader_.LoadAhead(absl::MakeConstSpan(by_read).subspan(i + 1));
    }
    if (const RowsInRead& rows = by_read[i];
        rows.alone && layout_ && !rows.read->is_single() &&
        !rows.read->requested() && batch.size() == batch_rank_ &&
        TakesWholeElements(rows, specs_.size() - 2 * with_index_)) {
      Chunk& chunk = rows.read->chunk();
      TFSNAP_ASSIGN(const auto index, context.indexes.Get(&chunk));
      const auto read_in_place = [&] {
        return layout_->TryRead(chunk, index->index, rows.in_chunk, rows.count,
                                pool, builder.data());
      };
      if (context.disk.Watch(rows.read->bytes(), read_in_place)) {
        TFSNAP_TRY(builder.AddIndexes(rows));
        continue;
      }
    }
    PrefetchAfter(by_read, i);
    if (by_read[i].read) TFSNAP_TRY(loader_.Load(by_read[i].read.get()));
    TFSNAP_TRY(Blame(by_read[i], builder.Add(by_read[i])));
    if (i + 1 < by_read.size() && !builder.needs_records())
      by_read[i].read.reset();
  }
  return Blame(by_read.back(), builder.Finish(out));
}

}  // namespace tfsnap
