// The collation of padded_batch, with stock's errors.
#include <algorithm>
#include <cstring>

#include "absl/algorithm/container.h"
#include "core/base/size_of.h"
#include "core/format/tensor_wire.h"
#include "core/stream/collation.h"

namespace tfsnap {
namespace {

class Padding : public ColumnCollation {
 public:
  explicit Padding(Arguments& arguments)
      : dims_(arguments.Ints(-1)), value_(arguments.ArrayInput()) {
    if (!arguments.Check(value_.shape.count() == 1)) return;
    is_zero_ = IsPlain(value_.dtype) && value_.plain().find_first_not_of(
                                            '\0') == absl::string_view::npos;
  }

  bool NeedsWhole() const override { return absl::c_linear_search(dims_, -1); }

  absl::StatusOr<Array> Collate(int column, Values& rows, Values& whole,
                                int64_t width) const override {
    Dims dims = {rows.size()};
    for (const int64_t size : dims_)
      dims.push_back(size < 0 ? std::max<int64_t>(width, 0) : size);
    for (Values* values : {&whole, &rows}) {
      for (const Array& cell : values->cells())
        TFSNAP_TRY(MakeRoom(column, cell, width < 0, &dims));
    }
    TFSNAP_ASSIGN(Array batch, NewArray(value_.dtype, dims));
    char* to = batch.data;
    for (const Array& cell : rows.cells()) {
      const char* from = cell.data;
      Put(cell.shape, absl::MakeConstSpan(dims).subspan(1), 0, &from, &to);
    }
    return batch;
  }

 private:
  absl::Status MakeRoom(int column, const Array& cell, bool may_grow,
                        Dims* dims) const {
    if (cell.shape.rank() != SizeOf(dims_) || cell.dtype != value_.dtype) {
      return InvalidArgument(
          "All elements in a batch must have the same rank as the padded shape "
          "for component",
          column, ": expected rank ", dims_.size(),
          " but got element with rank ", cell.shape.rank());
    }
    for (size_t d = 0; d < dims_.size(); ++d) {
      int64_t& room = (*dims)[d + 1];
      if (cell.shape[d] <= room) continue;
      if (dims_[d] >= 0 || !may_grow) {
        return DataLoss(
            "Attempted to pad to a smaller size than the input element.");
      }
      room = cell.shape[d];
    }
    return absl::OkStatus();
  }

  // Writes the part of a cell from dimension `d` on, and moves both pointers.
  void Put(const Shape& shape, absl::Span<const int64_t> padded, size_t d,
           const char** from, char** to) const {
    const size_t bytes = ValueBytes(value_.dtype);
    const int64_t have = padded.empty() ? 1 : shape[d];
    if (d + 1 >= padded.size()) {
      CopyValues(value_.dtype, *from, *to, have);
      *from += have * bytes;
      *to += have * bytes;
    } else {
      for (int64_t i = 0; i < have; ++i) Put(shape, padded, d + 1, from, to);
    }
    int64_t missing = padded.empty() ? 0 : padded[d] - have;
    for (size_t inner = d + 1; inner < padded.size(); ++inner)
      missing *= padded[inner];
    Fill(*to, missing, bytes);
    *to += missing * bytes;
  }

  void Fill(char* to, int64_t count, size_t bytes) const {
    if (count == 0) return;
    if (is_zero_) return void(std::memset(to, 0, count * bytes));
    CopyValues(value_.dtype, value_.data, to, 1);
    SpreadValue(value_.dtype, to, count);
  }

  const std::vector<int64_t> dims_;
  const Array value_;
  bool is_zero_ = false;
};

}  // namespace

std::unique_ptr<ColumnCollation> ParsePadding(Arguments& arguments) {
  return std::make_unique<Padding>(arguments);
}

}  // namespace tfsnap
