// For a map before `batch`, versions 1 and 2 had the reader send the rows one
// by one through the map. This dataset puts each batch or share together again.
#include "core/format/manifest.h"
#include "kernels/common/unary_dataset.h"
#include "tensorflow/core/util/batch_util.h"

namespace tfsnap {
namespace {

// Stacks the rows that the "rows" step sends, each behind its place in a batch.
class Regroup : public UnaryIterator<Regroup> {
 public:
  static constexpr int kSingleInputs = 2;  // The second is the cardinality.
  using UnaryIterator::UnaryIterator;

  static std::optional<int64_t> Count(const UnaryDataset<Regroup>& self) {
    return self.input(1).scalar<int64_t>()();
  }
  static absl::Status Check(const UnaryDataset<Regroup>& self) {
    DataTypeVector expected = self.output_dtypes();
    expected.insert(expected.begin(), tensorflow::DT_INT64);
    if (self.upstream().output_dtypes() == expected &&
        self.input(1).dims() == 0)
      return absl::OkStatus();
    return InvalidArgument("The rows to regroup do not fit the output types.");
  }

 protected:
  absl::Status GetNextInternal(IteratorContext* ctx, std::vector<Tensor>* out,
                               bool* end) override {
    std::lock_guard lock(mu_);
    for (int64_t size = kMaxTotal; static_cast<int64_t>(rows_.size()) < size;) {
      std::vector<Tensor> row;
      // The rows so far are kept, since the wait may only have timed out.
      TFSNAP_TRY(input_->GetNext(ctx, &row, end));
      if (*end) return absl::OkStatus();
      const int64_t place =
          row[0].NumElements() == 1 ? row[0].flat<int64_t>()(0) : 0;
      const size_t number = place & 0xffffffff;
      // A batch that has lost a row to an error is dropped whole.
      if (number != rows_.size()) rows_.clear();
      if (number != rows_.size()) continue;
      size = place >> 32;
      if (size <= 0) {
        *out = dataset()->list_input();
        return absl::OkStatus();
      }
      rows_.push_back(std::move(row));
    }
    auto rows = std::exchange(rows_, {});
    for (size_t c = 1; c < rows[0].size(); ++c) {
      const TensorShape row_shape = rows[0][c].shape();
      TensorShape shape({static_cast<int64_t>(rows.size())});
      TFSNAP_TRY(shape.AppendShapeWithStatus(row_shape));
      Tensor& batch = out->emplace_back(rows[0][c].dtype(), shape);
      for (size_t r = 0; r < rows.size(); ++r) {
        if (rows[r][c].shape() != row_shape) {
          out->clear();
          return InvalidArgument("Cannot batch tensors with different shapes: ",
                                 row_shape.DebugString(), " and ",
                                 rows[r][c].shape().DebugString(), ".");
        }
        TFSNAP_TRY(tensorflow::batch_util::CopyElementToSlice(
            std::move(rows[r][c]), &batch, r));
      }
    }
    return absl::OkStatus();
  }

 private:
  std::mutex mu_;
  std::vector<std::vector<Tensor>> rows_;
};

REGISTER_KERNEL_BUILDER(
    Name("TfsnapRegroupDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<UnaryDataset<Regroup>>);

}  // namespace
}  // namespace tfsnap
