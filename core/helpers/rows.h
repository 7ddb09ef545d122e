// The elements in one message from a helper, which sends them as columns.
#ifndef TFSNAP_CORE_HELPERS_ROWS_H_
#define TFSNAP_CORE_HELPERS_ROWS_H_

#include <memory>
#include <string>
#include <vector>

#include "core/base/coding.h"
#include "core/helpers/helper.h"

namespace tfsnap {

class SentRows {
 public:
  // One component of the elements.
  struct Component {
    DType dtype;
    int rank;
    // If it has any, it comes as its values, which have that rank, and then its
    // row splits from the outside in.
    int ragged_levels = 0;
  };
  using Layout = std::vector<Component>;

  // Reads a body that wire.py's `rows_body` has written. `layout` must outlive
  // this.
  absl::Status Open(HelperMessage message, const Layout& layout);

  bool empty() const { return numbers_.empty(); }
  // With a number after it, this names an input.
  const std::shared_ptr<const std::string>& kind_of_input() const {
    return kind_of_input_;
  }

  // Returns the number of the input that the element has come from.
  absl::StatusOr<int64_t> Next(Arrays* element);

 private:
  struct Column {
    ByteReader shapes, lengths, values;  // Only strings have lengths.
  };

  absl::StatusOr<Array> NextArray(DType dtype, int rank, Column* column);
  absl::Status Malformed();

  HelperMessage message_;
  const Layout* layout_ = nullptr;
  std::shared_ptr<const std::string> kind_of_input_;
  ByteReader numbers_{""};
  std::vector<Column> columns_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_HELPERS_ROWS_H_
