// A prefetch makes the reader reach the end of an epoch before the training
// loop does. This dataset comes last in the pipeline, and so sees the real end.
#include "kernels/common/unary_dataset.h"
#include "kernels/read/view/epoch_counter.h"

namespace tfsnap {
namespace {

// Advances the epoch when the consumer, not a prefetcher, reaches the end.
class EpochEnd : public UnaryIterator<EpochEnd> {
 public:
  static constexpr int kSingleInputs = 2;  // The second is the epochs' key.

  using UnaryIterator::UnaryIterator;

  static std::optional<int64_t> Count(const UnaryDataset<EpochEnd>&) {
    return std::nullopt;
  }
  static absl::Status Check(const UnaryDataset<EpochEnd>& self) {
    return ScalarString(self.input(1), "epochs").status();
  }

  absl::Status Initialize(IteratorContext* ctx) override {
    epochs_ = EpochCounterFor(dataset()->input(1).scalar<tstring>()());
    // The reader sets the counter if it starts from a state.
    TFSNAP_TRY(UnaryIterator::Initialize(ctx));
    length_ = dataset()->Cardinality(tensorflow::data::CardinalityOptions());
    epoch_ = epochs_->load();
    if (length_ == 0 && !ctx->is_restoring()) Advance();
    return absl::OkStatus();
  }

 protected:
  absl::Status GetNextInternal(IteratorContext* ctx, std::vector<Tensor>* out,
                               bool* end) override {
    TFSNAP_TRY(input_->GetNext(ctx, out, end));
    if (*end || ++count_ == length_) Advance();
    return absl::OkStatus();
  }
  absl::Status SaveInternal(SerializationContext* ctx,
                            IteratorStateWriter* writer) override {
    TFSNAP_TRY(writer->WriteScalar(prefix(), "left",
                                   length_ < 0 ? -1 : length_ - count_));
    return UnaryIterator::SaveInternal(ctx, writer);
  }
  absl::Status RestoreInternal(IteratorContext* ctx,
                               IteratorStateReader* reader) override {
    TFSNAP_TRY(UnaryIterator::RestoreInternal(ctx, reader));
    epoch_ = epochs_->load();
    count_ = 0;
    TFSNAP_TRY(reader->ReadScalar(prefix(), "left", &length_));
    if (length_ == 0) Advance();
    return absl::OkStatus();
  }

 private:
  void Advance() {
    int64_t expected = epoch_;
    epochs_->compare_exchange_strong(expected, epoch_ + 1);
  }

  std::shared_ptr<EpochCounter> epochs_;
  int64_t epoch_ = 0;
  // A loop that takes len(dataset) elements has ended its epoch too.
  int64_t length_ = -1;
  std::atomic<int64_t> count_{0};
};

REGISTER_KERNEL_BUILDER(
    Name("TfsnapEpochEndDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<UnaryDataset<EpochEnd>>);
REGISTER_KERNEL_BUILDER(Name("TfsnapEpochEnd").Device(tensorflow::DEVICE_CPU),
                        DatasetKernel<UnaryDataset<EpochEnd>>);

}  // namespace
}  // namespace tfsnap
