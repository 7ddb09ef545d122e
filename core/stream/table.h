// The values of some elements, column by column.
#ifndef TFSNAP_CORE_STREAM_TABLE_H_
#define TFSNAP_CORE_STREAM_TABLE_H_

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/base/array.h"
#include "core/base/status.h"

namespace tfsnap {

// One column of a table: an array for each element, which is its *cell*, or one
// array for them all.
class Values {
 public:
  Values() = default;  // Of a column that was not asked for.
  explicit Values(Arrays cells) : cells_(std::move(cells)) {}
  explicit Values(Array stacked) : stacked_(std::move(stacked)) {}
  // The opposite of EndToEnd and Shapes.
  static absl::StatusOr<Values> OfUneven(Array values, const Array& shapes);
  // From a sparse batch, whose rows are in order, and each row's dense shape.
  static absl::StatusOr<Values> OfSparse(Array batch, Array shapes);

  bool present() const { return size() > 0; }
  int64_t size() const {
    return is_stacked() ? stacked_->shape[0]
           : sparse_    ? sparse_->shapes.shape[0]
                        : cells_.size();
  }
  Array operator[](int64_t i) const {
    return is_stacked() ? stacked_->Row(i)
           : sparse_    ? sparse_->Row(i)
                        : cells_[i];
  }
  const Arrays& cells();

  // Fails unless all the cells have one shape. `column` is for the message.
  absl::StatusOr<Array> Stack(int column) const;
  // The same for the loop, which also takes a sparse batch as a whole.
  absl::StatusOr<Array> AsBatch(int column) const {
    return sparse_ ? sparse_->batch : Stack(column);
  }
  // The cells' values: stacked if they have one shape, and otherwise as a
  // vector.
  absl::StatusOr<Array> EndToEnd() const;
  // A matrix with each cell's shape. Fails unless they have one rank.
  absl::StatusOr<Array> Shapes() const;

 private:
  struct Sparse {
    Array Row(int64_t i) const;

    Array batch, indices, values, shapes;
    std::vector<int64_t> starts;  // Of each row among the values.
  };

  bool is_stacked() const { return stacked_.has_value(); }
  absl::StatusOr<Array> Joined(Shape shape) const;

  std::optional<Array> stacked_;
  std::shared_ptr<const Sparse> sparse_;
  Arrays cells_;
};

using Table = std::vector<Values>;

// One element of a table. A column that is absent gives an empty cell.
Arrays ElementOf(const Table& table, int64_t i);
// The opposite, for the columns that are wanted.
Table TableOf(absl::Span<const Arrays* const> elements,
              const std::vector<bool>& wanted);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_TABLE_H_
