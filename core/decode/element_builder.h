// Fills the columns of one output element, which may be a batch, from reads
// that are loaded.
#ifndef TFSNAP_CORE_DECODE_ELEMENT_BUILDER_H_
#define TFSNAP_CORE_DECODE_ELEMENT_BUILDER_H_

#include <vector>

#include "core/decode/column.h"
#include "core/decode/token_packer.h"
#include "core/fetch/block_read.h"

namespace tfsnap {

class ElementBuilder {
 public:
  // The arguments are as for Decoder, and must outlive this.
  ElementBuilder(const std::vector<ColumnSpec>& specs, const Dims& batch,
                 bool with_index, BufferPool* pool);

  absl::Status Add(const RowsInRead& rows);
  // Adds only the epoch and the index, for rows whose data the caller has
  // written to data() itself.
  absl::Status AddIndexes(const RowsInRead& rows);
  // The columns after the epoch and the index.
  Column* data() { return data_; }

  // Whether the reads so far must stay in memory until Finish.
  bool needs_records() const;
  absl::Status Finish(Arrays* out);

 private:
  absl::Status AddIndex(int64_t epoch, int64_t index);
  absl::Status AddElements(const RowsInRead& rows);

  const bool with_index_;
  std::vector<Column> columns_;
  Column* data_;
  TokenPacker packer_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_DECODE_ELEMENT_BUILDER_H_
