// Builds one output array from the records of its rows, decoding each straight
// into its place.
#ifndef TFSNAP_CORE_DECODE_COLUMN_H_
#define TFSNAP_CORE_DECODE_COLUMN_H_

#include <cstring>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/base/array.h"
#include "core/base/buffer_pool.h"
#include "core/format/tensor_values.h"

namespace tfsnap {

struct ColumnSpec {
  DType dtype;
  PartialShape shape;  // With the batch's dimensions.
  // For a ragged tensor, the type of its row splits; otherwise DT_INVALID.
  DType splits = DType::kInvalid;
  bool sparse = false;
};

// Parses a record of a column. Where a dense tensor is wanted, a row of a
// ragged one is its values.
bool ParseFor(const ColumnSpec& spec, absl::string_view record,
              WireTensor* wire);

// Stacks ragged tensors into one, which it returns as a scalar variant.
absl::StatusOr<Array> StackRagged(const std::vector<WireRagged>& rows,
                                  DType splits, BufferPool* pool);

// The same for rows that are vectors of one type.
absl::StatusOr<Array> StackVectors(const std::vector<WireVector>& rows,
                                   DType splits, BufferPool* pool);

// Stacks sparse tensors into one, which it returns serialised.
absl::StatusOr<Array> StackSparse(const std::vector<WireSparse>& rows,
                                  BufferPool* pool);

class Column {
 public:
  // `batch` is empty for a single element. It has at least one row.
  Column(const ColumnSpec& spec, const Dims& batch, BufferPool* pool)
      : spec_(spec), batch_(batch), pool_(pool) {}

  // The common case: a plain row with the same header as the first.
  bool TryAdd(absl::string_view record) {
    if (record.size() != record_size_ ||
        std::memcmp(record.data(), header_.data(), header_.size()) != 0) {
      return false;
    }
    std::memcpy(NextRow(), record.data() + header_.size(), row_bytes_);
    return true;
  }
  absl::Status Add(absl::string_view record);
  // Adds a row that is one string.
  absl::Status AddString(absl::string_view bytes);

  // Adds a row of plain values for the caller to fill in.
  absl::StatusOr<char*> AddBlank(DType dtype, const Dims& dims);
  // Where the next rows of plain values go; Fill counts those written there.
  absl::StatusOr<char*> Vacancy(DType dtype, const Dims& dims);
  void Fill(int64_t rows) { rows_ += rows; }

  // Whether the records so far must stay in memory until Finish.
  bool needs_records() const {
    return !vectors_.empty() || !ragged_.empty() || !sparse_.empty();
  }
  absl::StatusOr<Array> Finish();

 private:
  char* NextRow() { return data_ + row_bytes_ * rows_++; }
  // Whether it is the next of `vectors_`. If not, those move to `ragged_`.
  bool AddVector(absl::string_view record);
  absl::Status ExpectRow(DType dtype, const Dims& dims);

  const ColumnSpec& spec_;
  const Dims& batch_;
  BufferPool* const pool_;

  Array array_;
  Dims row_dims_;
  int64_t rows_ = 0;
  char* data_ = nullptr;
  size_t row_bytes_ = 0;
  size_t record_size_ = absl::string_view::npos;
  absl::InlinedVector<char, 32> header_;
  std::vector<WireVector> vectors_;
  std::vector<WireRagged> ragged_;
  std::vector<WireSparse> sparse_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_DECODE_COLUMN_H_
