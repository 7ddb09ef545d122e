// `ignore_errors` for a save with `max_errors`: it passes over only the errors
// that are an input's fault, and has each recorded.
#include "kernels/common/unary_dataset.h"
#include "kernels/write/save_notes.h"

namespace tfsnap {
namespace {

class SkipErrorsIterator : public UnaryIterator<SkipErrorsIterator> {
 public:
  static constexpr int kSingleInputs = 1;
  using UnaryIterator::UnaryIterator;

  static absl::Status Check(const SerializableDataset&) {
    return absl::OkStatus();
  }
  static std::optional<int64_t> Count(const SerializableDataset&) {
    return tensorflow::data::kUnknownCardinality;
  }

 protected:
  absl::Status GetNextInternal(IteratorContext* ctx, std::vector<Tensor>* out,
                               bool* end) override {
    for (;; out->clear()) {
      const absl::Status status = input_->GetNext(ctx, out, end);
      const int64_t position = position_++;
      SaveNotes* notes = status.ok() ? nullptr : SaveNotes::Of(ctx);
      if (!notes) return status;
      TFSNAP_TRY(notes->Skip(status, position));
    }
  }

 private:
  std::atomic<int64_t> position_{0};
};

REGISTER_KERNEL_BUILDER(
    Name("TfsnapSkipErrorsDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<UnaryDataset<SkipErrorsIterator>>);

}  // namespace
}  // namespace tfsnap
