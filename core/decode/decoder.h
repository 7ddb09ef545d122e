// Reads and decodes the rows of one output element, a single one or a batch.
#ifndef TFSNAP_CORE_DECODE_DECODER_H_
#define TFSNAP_CORE_DECODE_DECODER_H_

#include <memory>
#include <vector>

#include "core/decode/column.h"
#include "core/decode/fixed_layout.h"
#include "core/fetch/loader.h"
#include "core/view/view.h"

namespace tfsnap {

// The index that random reads keep: about 40 MB, for 32 GiB of data.
constexpr size_t kShuffleIndexBlocks = 1 << 20;

inline size_t IndexBlocks(const View& view) {
  return view.shuffles ? kShuffleIndexBlocks : view.lists.size() << 14;
}

// Puts the name of the rows' file into an error from decoding them.
absl::Status Blame(const RowsInRead& rows, const absl::Status& status);

// Thread-safe.
class Decoder {
 public:
  // With an index, the first two columns are the epoch and the index. The
  // columns of a packed row are positions, segment ids and tokens.
  Decoder(std::vector<ColumnSpec> specs, int batch_rank, const View& view,
          size_t index_blocks)
      : specs_(std::move(specs)),
        with_index_(view.with_index),
        window_(view.window),
        batch_rank_(batch_rank + (window_ > 0)),
        layout_(FixedLayout::Of(
            absl::MakeConstSpan(specs_).subspan(2 * with_index_), batch_rank_)),
        loader_(view.needs_network(), index_blocks) {}

  Loader& loader() { return loader_; }

  // Appends a tensor for each column. `by_read` has exactly the batch's rows.
  // It is taken by value so that each read's memory is freed once it is
  // decoded.
  absl::Status Decode(Dims batch, std::vector<RowsInRead> by_read, Arrays* out);

 private:
  const std::vector<ColumnSpec> specs_;
  const bool with_index_;
  const int64_t window_;  // A window's rows are stacked as those of a batch.
  const size_t batch_rank_;
  const std::optional<FixedLayout> layout_;
  Loader loader_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_DECODE_DECODER_H_
