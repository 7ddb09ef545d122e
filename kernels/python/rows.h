// The elements in one message from a helper, which sends them as columns.
#ifndef TFSNAP_KERNELS_PYTHON_ROWS_H_
#define TFSNAP_KERNELS_PYTHON_ROWS_H_

#include "kernels/format/coding.h"
#include "kernels/python/helper.h"

namespace tfsnap {

class SentRows {
 public:
  // Reads a body that wire.py's `rows_body` has written.
  absl::Status Open(HelperMessage message, const DatasetBase& dataset) {
    message_ = std::move(message);
    ByteReader in(message_.body());
    const auto take = [&] {
      return ByteReader(in.Bytes(in.Fixed<uint64_t>()));
    };
    kind_of_input_ = std::make_shared<std::string>(take().rest());
    numbers_ = take();
    columns_.clear();
    for (size_t i = 0; i < dataset.output_dtypes().size(); ++i) {
      columns_.push_back({dataset.output_dtypes()[i],
                          dataset.output_shapes()[i].dims(), take(), take(),
                          take()});
    }
    return in.ok() && in.empty() ? absl::OkStatus() : Malformed();
  }

  bool empty() const { return numbers_.empty(); }
  // With a number after it, this names an input.
  const std::shared_ptr<const std::string>& kind_of_input() const {
    return kind_of_input_;
  }

  // Returns the number of the input that the element has come from.
  absl::StatusOr<int64_t> Next(std::vector<Tensor>* element) {
    element->reserve(columns_.size());
    for (Column& column : columns_) {
      TensorShape shape;
      for (int d = 0; d < column.rank; ++d) {
        TFSNAP_TRY(shape.AddDimWithStatus(column.shapes.Fixed<int64_t>()));
      }
      Tensor& tensor = element->emplace_back(column.dtype, shape);
      if (!tensor.IsInitialized()) return Malformed();
      if (column.dtype == tensorflow::DT_STRING) {
        for (tstring& text : absl::MakeSpan(tensor.flat<tstring>().data(),
                                            shape.num_elements())) {
          text = column.values.Bytes(column.lengths.Fixed<int64_t>());
        }
      } else {
        const std::string_view bytes = column.values.Bytes(tensor.TotalBytes());
        bytes.copy(static_cast<char*>(tensor.data()), bytes.size());
      }
      if (!column.shapes.ok() || !column.lengths.ok() || !column.values.ok()) {
        return Malformed();
      }
    }
    return numbers_.Fixed<int64_t>();
  }

 private:
  struct Column {
    tensorflow::DataType dtype;
    int rank;
    ByteReader shapes, lengths, values;  // Only strings have lengths.
  };

  absl::Status Malformed() {
    numbers_ = ByteReader("");
    return absl::InternalError(
        "A Python helper has sent rows that cannot be read. Install the same "
        "release of tfsnap on every host.");
  }

  HelperMessage message_;
  std::shared_ptr<const std::string> kind_of_input_;
  ByteReader numbers_{""};
  std::vector<Column> columns_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_PYTHON_ROWS_H_
