// Builds one output tensor from the records of its rows, decoding each straight
// into its place.
#ifndef TFSNAP_KERNELS_READ_DECODE_COLUMN_H_
#define TFSNAP_KERNELS_READ_DECODE_COLUMN_H_

#include <cstring>
#include <string_view>
#include <vector>

#include "kernels/common/buffer_pool.h"
#include "kernels/format/tensor_wire.h"
#include "tensorflow/core/framework/partial_tensor_shape.h"

namespace tfsnap {

struct ColumnSpec {
  tensorflow::DataType dtype;
  tensorflow::PartialTensorShape shape;  // With the batch's dimensions.
  // For a ragged tensor, the type of its row splits; otherwise DT_INVALID.
  tensorflow::DataType splits = tensorflow::DT_INVALID;
  bool sparse = false;
};

// Parses a record of a column. Where a dense tensor is wanted, a row of a
// ragged one is its values.
bool ParseFor(const ColumnSpec& spec, std::string_view record,
              WireTensor* wire);

// A tensor in a record, decoded if its values are not there as plain bytes.
absl::StatusOr<tensorflow::Tensor> DecodeTensor(const WireTensor& wire);
// The bytes of a tensor's values; `holder` keeps them if they had to be
// decoded.
absl::StatusOr<std::string_view> PlainValues(const WireTensor& wire,
                                             tensorflow::Tensor* holder);

// Stacks ragged tensors into one, which it returns as a scalar variant.
absl::StatusOr<tensorflow::Tensor> StackRagged(
    const std::vector<WireRagged>& rows, tensorflow::DataType splits,
    BufferPool* pool);

// The scalar variant for a ragged tensor's row splits and then its values.
absl::StatusOr<tensorflow::Tensor> RaggedVariant(
    std::vector<tensorflow::Tensor> parts);

// Stacks sparse tensors into one, which it returns serialised.
absl::StatusOr<tensorflow::Tensor> StackSparse(
    const std::vector<WireSparse>& rows, BufferPool* pool);

class Column {
 public:
  // `batch` is empty for a single element. It has at least one row.
  Column(const ColumnSpec& spec, const Dims& batch, BufferPool* pool)
      : spec_(spec), batch_(batch), pool_(pool) {}

  // The common case: a plain row with the same header as the first.
  bool TryAdd(std::string_view record) {
    if (record.size() != record_size_ ||
        std::memcmp(record.data(), header_.data(), header_.size()) != 0) {
      return false;
    }
    std::memcpy(NextRow(), record.data() + header_.size(), row_bytes_);
    return true;
  }
  absl::Status Add(std::string_view record);
  // Adds a row of plain values for the caller to fill in.
  absl::StatusOr<char*> AddBlank(int dtype, const Dims& dims);
  // Where the next rows of plain values go; Fill counts those written there.
  absl::StatusOr<char*> Vacancy(int dtype, const Dims& dims);
  void Fill(int64_t rows) { rows_ += rows; }

  // Whether the records so far must stay in memory until Finish.
  bool needs_records() const { return !ragged_.empty() || !sparse_.empty(); }
  absl::StatusOr<tensorflow::Tensor> Finish();

 private:
  char* NextRow() { return data_ + row_bytes_ * rows_++; }
  absl::Status ExpectRow(int dtype, const Dims& dims);
  absl::Status AddStrings(const WireTensor& wire);

  const ColumnSpec& spec_;
  const Dims& batch_;
  BufferPool* const pool_;

  tensorflow::Tensor tensor_;
  Dims row_dims_;
  int64_t rows_ = 0;
  char* data_ = nullptr;
  size_t row_bytes_ = 0;
  size_t record_size_ = std::string_view::npos;
  absl::InlinedVector<char, 32> header_;
  std::vector<WireRagged> ragged_;
  std::vector<WireSparse> sparse_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_READ_DECODE_COLUMN_H_
