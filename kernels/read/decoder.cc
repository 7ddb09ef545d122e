#include "kernels/read/decoder.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "kernels/common/files.h"
#include "kernels/format/record.h"

namespace tfsnap {
namespace {

using tensorflow::Tensor;

// Fills the columns of one output element.
class Rows {
 public:
  Rows(const std::vector<ColumnSpec>& specs, const Dims& batch, bool with_index,
       BufferPool* pool)
      : with_index_(with_index), token_type_(specs.back().dtype) {
    columns_.reserve(specs.size());
    for (const ColumnSpec& spec : specs)
      columns_.emplace_back(spec, batch, pool);
    data_ = columns_.data() + 2 * with_index;
  }

  absl::Status Add(const Cut& cut) {
    if (cut.source->row_length() > 0) return AddTokens(cut);
    TFSNAP_TRY(AddIndexes(cut));
    return cut.piece ? AddElements(cut) : absl::OkStatus();
  }

  absl::Status AddIndexes(const Cut& cut) {
    for (int64_t i = 0; with_index_ && i < cut.count; ++i) {
      TFSNAP_TRY(AddIndex(cut.epoch, cut.first + i));
    }
    return absl::OkStatus();
  }

  Column* data() { return data_; }

  absl::Status Finish(std::vector<Tensor>* out) {
    for (Column& column : columns_) {
      TFSNAP_ASSIGN(out->emplace_back(), column.Finish());
    }
    return absl::OkStatus();
  }

  bool needs_records() const {
    return std::any_of(columns_.begin(), columns_.end(),
                       [](const Column& c) { return c.needs_records(); });
  }

 private:
  absl::Status AddIndex(int64_t epoch, int64_t index) {
    for (int c = 0; c < 2; ++c) {
      TFSNAP_ASSIGN(char* to, columns_[c].AddBlank(tensorflow::DT_INT64, {}));
      Store(to, c ? index : epoch);
    }
    return absl::OkStatus();
  }

  absl::Status AddElements(const Cut& cut) {
    const std::vector<int>& wanted = cut.source->columns();
    const char* const* starts =
        &cut.piece->starts()[cut.in_chunk - cut.piece->first_unit()];
    for (int64_t i = 0; i < cut.count; ++i) {
      const char* record = starts[i];
      for (int c = 0, next = 0; c < static_cast<int>(wanted.size());
           ++c, ++next) {
        if (wanted[c] < next) record = starts[i], next = 0;
        for (; next < wanted[c]; ++next) NextPayload(&record);
        const std::string_view payload = NextPayload(&record);
        if (!data_[c].TryAdd(payload)) TFSNAP_TRY(data_[c].Add(payload));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddTokens(const Cut& cut) {
    const int64_t length = cut.source->row_length();
    const size_t width = tensorflow::DataTypeSize(token_type_);
    const Offsets& starts = cut.piece->token_starts();
    const int64_t first = cut.in_chunk - cut.piece->first_unit();
    WireTensor wire;
    Tensor holder;
    int64_t at = first;
    for (size_t e = FindBlock(starts, at); at < first + cut.count; ++e) {
      const char* record = cut.piece->starts()[e];
      for (int c = cut.source->columns()[0]; c > 0; --c) NextPayload(&record);
      if (!ParseTokens(NextPayload(&record), &wire) ||
          wire.dtype != token_type_) {
        return InvalidArgument("its tokens are not of the element_spec's type");
      }
      TFSNAP_ASSIGN(std::string_view values, PlainValues(wire, &holder));
      const int64_t end = std::min(starts[e + 1], first + cut.count);
      while (at < end) {
        if (filled_ == 0) {
          TFSNAP_TRY(
              StartRow(cut.epoch, (cut.first + at - first) / length, length));
        }
        // A sequence that continues in the next cut keeps its segment.
        if (filled_ == 0 || at == starts[e]) ++segment_, position_ = 0;
        const int64_t n = std::min(end - at, length - filled_);
        values.copy(tokens_ + filled_ * width, n * width,
                    (at - starts[e]) * width);
        std::fill_n(segments_ + filled_, n, segment_);
        std::iota(positions_ + filled_, positions_ + filled_ + n, position_);
        position_ += n;
        at += n;
        filled_ = (filled_ + n) % length;
      }
    }
    if (cut.padding > 0) {
      std::fill_n(tokens_ + filled_ * width, cut.padding * width, 0);
      std::fill_n(segments_ + filled_, cut.padding, 0);
      std::fill_n(positions_ + filled_, cut.padding, 0);
      filled_ = 0;
    }
    return absl::OkStatus();
  }

  absl::Status StartRow(int64_t epoch, int64_t index, int64_t length) {
    if (with_index_) TFSNAP_TRY(AddIndex(epoch, index));
    TFSNAP_ASSIGN(char* positions,
                  data_[0].AddBlank(tensorflow::DT_INT32, {length}));
    TFSNAP_ASSIGN(char* segments,
                  data_[1].AddBlank(tensorflow::DT_INT32, {length}));
    TFSNAP_ASSIGN(tokens_, data_[2].AddBlank(token_type_, {length}));
    positions_ = reinterpret_cast<int32_t*>(positions);
    segments_ = reinterpret_cast<int32_t*>(segments);
    segment_ = 0;
    return absl::OkStatus();
  }

  const bool with_index_;
  const tensorflow::DataType token_type_;
  std::vector<Column> columns_;
  Column* data_;  // The columns after the index.

  // The packed row that is being filled.
  int64_t filled_ = 0;
  int32_t segment_ = 0, position_ = 0;
  int32_t *positions_ = nullptr, *segments_ = nullptr;
  char* tokens_ = nullptr;
};

// The local file that was read last, kept open for the reads that follow.
class LastFile {
 public:
  LastFile() = default;
  LastFile(const LastFile&) = delete;
  ~LastFile() { Close(); }

  // A descriptor, or -1.
  int Open(const Chunk& chunk) {
    if (std::exchange(chunk_, &chunk) != &chunk) {
      Close();
      descriptor_ = open(chunk.path().c_str(), O_RDONLY | O_CLOEXEC);
    }
    return descriptor_;
  }

 private:
  void Close() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  const Chunk* chunk_ = nullptr;
  int descriptor_ = -1;
};

bool TakesWholeElements(const Cut& cut) {
  const std::vector<int>& columns = cut.source->columns();
  for (size_t c = 0; c < columns.size(); ++c) {
    if (columns[c] != c) return false;
  }
  return columns.size() == cut.piece->chunk().components();
}

// In a shuffle each row is two cache misses, for where it starts and for its
// bytes, so those of the rows to come are asked for early.
[[gnu::always_inline]] inline void PrefetchAfter(const std::vector<Cut>& cuts,
                                                 size_t i) {
  constexpr size_t kAhead = 8;
  const auto start = [&](size_t n) {
    return n < cuts.size() && cuts[n].piece
               ? cuts[n].piece->PeekStart(cuts[n].in_chunk)
               : nullptr;
  };
  if (const auto* later = start(i + 2 * kAhead)) __builtin_prefetch(later);
  if (const auto* sooner = start(i + kAhead)) {
    for (int line = 0; line < 6; ++line)
      __builtin_prefetch(*sooner + 64 * line);
  }
}

absl::Status Blame(const Cut& cut, const absl::Status& status) {
  if (status.ok() || !cut.piece) return status;
  const std::string& path = cut.piece->chunk().path();
  if (!absl::IsInvalidArgument(status)) return InFile(path, status);
  return InvalidArgument("Reading ", path, ": ", status.message(), ".");
}

}  // namespace

absl::Status Decoder::Decode(const Dims& batch, std::vector<Cut> cuts,
                             std::vector<Tensor>* out) {
  ReadContext& context = loader_.context();
  BufferPool* const pool = context.pool.get();
  Rows rows(specs_, batch, with_index_, pool);
  LastFile file;
  for (size_t i = 0, ahead = 1; i < cuts.size(); ++i) {
    if (i + 1 >= ahead && loader_.ReadsWait()) {
      ahead =
          i + 1 + loader_.LoadAhead(absl::MakeConstSpan(cuts).subspan(i + 1));
    }
    if (const Cut& cut = cuts[i];
        cut.alone && layout_ && !cut.piece->requested() &&
        batch.size() == batch_rank_ && TakesWholeElements(cut)) {
      Chunk& chunk = cut.piece->chunk();
      TFSNAP_ASSIGN(const auto index, context.indexes.Get(&chunk));
      const auto read = [&] {
        return layout_->TryRead(file.Open(chunk), chunk.compression(),
                                index->index, cut.in_chunk, cut.count, pool,
                                rows.data());
      };
      if (context.disk.Watch(read)) {
        TFSNAP_TRY(rows.AddIndexes(cut));
        continue;
      }
    }
    PrefetchAfter(cuts, i);
    if (cuts[i].piece) TFSNAP_TRY(loader_.Load(cuts[i].piece.get()));
    TFSNAP_TRY(Blame(cuts[i], rows.Add(cuts[i])));
    if (i + 1 < cuts.size() && !rows.needs_records()) cuts[i].piece.reset();
  }
  return Blame(cuts.back(), rows.Finish(out));
}

}  // namespace tfsnap
