// Copies sequences of tokens into the rows of `pack`.
#ifndef TFSNAP_CORE_DECODE_TOKEN_PACKER_H_
#define TFSNAP_CORE_DECODE_TOKEN_PACKER_H_

#include "absl/functional/function_ref.h"
#include "core/decode/column.h"
#include "core/fetch/block_read.h"

namespace tfsnap {

// A row may take its tokens from several reads, so the packer keeps its place
// in the row from one call to the next.
class TokenPacker {
 public:
  explicit TokenPacker(DType token_type) : token_type_(token_type) {}

  // `columns` are the positions, the segment ids and the tokens. `on_row` is
  // called with the index of each row that begins.
  absl::Status Add(const RowsInRead& rows, Column* columns,
                   absl::FunctionRef<absl::Status(int64_t)> on_row);

 private:
  absl::Status StartRow(int64_t length, Column* columns);

  const DType token_type_;
  // The row that is being filled.
  int64_t filled_ = 0;
  int32_t segment_ = 0, position_ = 0;
  int32_t *positions_ = nullptr, *segments_ = nullptr;
  char* tokens_ = nullptr;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_DECODE_TOKEN_PACKER_H_
