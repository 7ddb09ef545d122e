#include "core/decode/fixed_layout.h"

#include <limits.h>
#include <sys/uio.h>

#include "core/base/size_of.h"
#include "core/format/crc32c.h"
#include "core/format/record.h"

namespace tfsnap {
namespace {

// Below this, a segment of its own in the read costs more than a copy.
constexpr size_t kStraightFrom = 2 << 10;

// The segments of one read. They fill an image of the file's bytes, but for the
// holes whose bytes go elsewhere.
class Scatter {
 public:
  explicit Scatter(char* image) : filled_(image) {}

  void Divert(char* hole, size_t size, char* to) {
    FillTo(hole);
    segments_.push_back({to, size});
    filled_ += size;
  }
  void EndBlock(char* end) {
    FillTo(end);
    block_ends_.push_back(segments_.size());
  }

  bool Read(int descriptor, int64_t offset, int64_t size) const {
    return segments_.size() <= IOV_MAX &&
           preadv(descriptor, segments_.data(), segments_.size(), offset) ==
               size;
  }
  bool HasChecksums(const uint32_t* crcs) const {
    size_t i = 0;
    for (const size_t end : block_ends_) {
      uint32_t crc = 0;
      for (; i < end; ++i) {
        crc = Crc32c(
            {static_cast<char*>(segments_[i].iov_base), segments_[i].iov_len},
            crc);
      }
      if (crc != *crcs++) return false;
    }
    return true;
  }

 private:
  void FillTo(char* end) {
    segments_.push_back({filled_, static_cast<size_t>(end - filled_)});
    filled_ = end;
  }

  char* filled_;
  absl::InlinedVector<iovec, 160> segments_;
  absl::InlinedVector<size_t, 16> block_ends_;
};

}  // namespace

std::optional<FixedLayout> FixedLayout::Of(absl::Span<const ColumnSpec> specs,
                                           int batch_rank) {
  FixedLayout layout;
  for (const ColumnSpec& spec : specs) {
    if (!IsPlain(spec.dtype) || spec.shape.rank() < batch_rank) {
      return std::nullopt;
    }
    Field field{spec.dtype, {}, std::string(kRecordHeader, 0)};
    field.size = ValueBytes(spec.dtype);
    for (int d = batch_rank; d < spec.shape.rank(); ++d) {
      const int64_t dim = field.dims.emplace_back(spec.shape[d]);
      if (dim <= 0 || static_cast<uint64_t>(dim) > kMaxPayload / field.size)
        return std::nullopt;
      field.size *= dim;
    }
    PutTensorHeader(spec.dtype, field.dims, field.size, &field.head);
    PutRecordHeader(field.head.data(),
                    field.head.size() - kRecordHeader + field.size);
    field.offset = layout.element_bytes_ + field.head.size();
    layout.element_bytes_ = field.offset + field.size + kRecordFooter;
    layout.has_large_values_ |= field.size >= kStraightFrom;
    layout.fields_.push_back(std::move(field));
  }
  return layout;
}

bool FixedLayout::TryRead(const Chunk& chunk, const BlockIndex& index,
                          int64_t first, int64_t count, BufferPool* pool,
                          Column* columns) const {
  if (!has_large_values_) return false;
  const Compression compression = chunk.compression();
  const std::shared_ptr<OpenFile> file = chunk.file().Local();
  if (!file) return false;
  const size_t begin = FindBlock(index.elements, first);
  const size_t end =
      count == 1 ? begin + 1 : FindBlock(index.elements, first + count - 1) + 1;
  for (size_t b = begin; b < end; ++b) {
    const int64_t raw = index.raw[b + 1] - index.raw[b];
    if (raw / static_cast<int64_t>(element_bytes_) !=
            index.elements[b + 1] - index.elements[b] ||
        raw % element_bytes_ != 0 ||
        !MayBeInPlace(compression, index.stored[b + 1] - index.stored[b],
                      raw)) {
      return false;
    }
  }
  absl::InlinedVector<char*, 4> rows;
  for (size_t c = 0; c < fields_.size(); ++c) {
    rows.push_back(columns[c]
                       .Vacancy(fields_[c].dtype, fields_[c].dims)
                       .value_or(nullptr));
    if (!rows.back()) return false;
  }

  const int64_t size = index.stored[end] - index.stored[begin];
  const std::shared_ptr<char> image = pool->Take(size).value_or(nullptr);
  if (!image) return false;
  const auto block = [&](size_t b) {
    return image.get() + index.stored[b] - index.stored[begin];
  };

  // A block that is stored as it is ends with its elements.
  absl::InlinedVector<char*, 80> elements;
  Scatter scatter(image.get());
  for (size_t b = begin; b < end; ++b) {
    const int64_t after = index.elements[b + 1];
    for (int64_t n = elements.size(); n < count && first + n < after; ++n) {
      elements.push_back(block(b + 1) - (after - first - n) * element_bytes_);
      for (size_t c = 0; c < fields_.size(); ++c) {
        const Field& field = fields_[c];
        if (field.size < kStraightFrom) continue;
        scatter.Divert(elements.back() + field.offset, field.size,
                       rows[c] + n * field.size);
      }
    }
    scatter.EndBlock(block(b + 1));
  }
  if (!scatter.Read(file->descriptor(), index.stored[begin], size) ||
      !scatter.HasChecksums(&index.crcs[begin])) {
    return false;
  }

  for (size_t b = begin; b < end; ++b) {
    const auto raw = RawInPlace(
        compression, {block(b), static_cast<size_t>(block(b + 1) - block(b))});
    if (!raw || SizeOf(*raw) != index.raw[b + 1] - index.raw[b]) return false;
    // Only if all its elements are alike are the wanted ones where they seem.
    for (size_t at = 0; at < raw->size(); at += element_bytes_) {
      for (const Field& field : fields_) {
        const size_t head = field.head.size();
        if (raw->substr(at + field.offset - head, head) != field.head)
          return false;
      }
    }
  }
  for (size_t c = 0; c < fields_.size(); ++c) {
    const Field& field = fields_[c];
    for (int64_t n = 0; field.size < kStraightFrom && n < count; ++n) {
      std::memcpy(rows[c] + n * field.size, elements[n] + field.offset,
                  field.size);
    }
    columns[c].Fill(count);
  }
  return true;
}

}  // namespace tfsnap
