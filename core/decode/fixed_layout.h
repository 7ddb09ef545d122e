// Elements whose tensors all have one known size lie at known places in a
// chunk, so large values can be read from the file straight into their batch.
#ifndef TFSNAP_CORE_DECODE_FIXED_LAYOUT_H_
#define TFSNAP_CORE_DECODE_FIXED_LAYOUT_H_

#include <optional>
#include <string>
#include <vector>

#include "core/decode/column.h"
#include "core/format/block_index.h"
#include "core/format/codec.h"
#include "core/sources/chunk.h"

namespace tfsnap {

class FixedLayout {
 public:
  // Nothing unless all columns are plain and of known shapes. Their shapes
  // start with `batch_rank` dimensions of batches.
  static std::optional<FixedLayout> Of(absl::Span<const ColumnSpec> specs,
                                       int batch_rank);

  // Adds the elements [first, first + count) of a chunk of ours to
  // `columns`, checked as any read is. If they are laid out otherwise, or
  // anything fails, it adds none and leaves the verdict to the general reader.
  bool TryRead(const Chunk& chunk, const BlockIndex& index, int64_t first,
               int64_t count, BufferPool* pool, Column* columns) const;

 private:
  struct Field {
    DType dtype;
    Dims dims = {};
    std::string head = {};        // The record's bytes before the values.
    size_t offset = 0, size = 0;  // Of the values, within the element.
  };

  std::vector<Field> fields_;
  bool has_large_values_ = false;
  size_t element_bytes_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_DECODE_FIXED_LAYOUT_H_
