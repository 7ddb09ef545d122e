// Joins the receipts that have come in since the last call into one element.
//
// Each worker sends its own, and with thousands of workers a call from Python
// for each would take more than a core. A call also returns in good time if
// nothing comes, so that the caller can stop.
#include <condition_variable>
#include <mutex>

#include "core/base/process_bound.h"
#include "kernels/common/unary_dataset.h"

namespace tfsnap {
namespace {

// Takes elements from an iterator on a thread of its own.
class Gatherer {
 public:
  explicit Gatherer(IteratorContext* ctx) : params_(ctx) {
    params_.cancellation_manager = &cancellation_;
  }
  ~Gatherer() {
    cancellation_.StartCancel();
    thread_.reset();
  }

  absl::Status Start(const DatasetBase& input, IteratorBase* parent) {
    ctx_.emplace(params_);
    TFSNAP_TRY(input.MakeIterator(&*ctx_, parent, parent->prefix(), &input_));
    thread_.reset(
        params_.env->StartThread({}, "tfsnap_gather", [this] { Loop(); }));
    return absl::OkStatus();
  }

  absl::Status Take(std::vector<Tensor>* out, bool* end) {
    std::unique_lock lock(mu_);
    changed_.wait_for(lock, std::chrono::milliseconds(100),
                      [&] { return ended_ || !receipts_.empty(); });
    *end = ended_ && receipts_.empty();
    if (*end) return status_;
    Tensor& all = out->emplace_back(
        tensorflow::DT_STRING,
        TensorShape({static_cast<int64_t>(receipts_.size())}));
    std::move(receipts_.begin(), receipts_.end(), all.flat<tstring>().data());
    receipts_.clear();
    return absl::OkStatus();
  }

 private:
  void Loop() {
    for (bool end = false; !end;) {
      std::vector<Tensor> element;
      const absl::Status status = input_->GetNext(&*ctx_, &element, &end);
      std::lock_guard lock(mu_);
      status_ = status;
      ended_ = end |= !status.ok() || cancellation_.IsCancelled();
      for (const Tensor& tensor : element) {
        const auto receipts = tensor.flat<tstring>();
        receipts_.insert(receipts_.end(), receipts.data(),
                         receipts.data() + receipts.size());
      }
      changed_.notify_all();
    }
  }

  tensorflow::CancellationManager cancellation_;
  IteratorContext::Params params_;
  std::optional<IteratorContext> ctx_;
  std::unique_ptr<IteratorBase> input_;

  std::mutex mu_;  // Guards the four below.
  std::condition_variable changed_;
  std::vector<tstring> receipts_;
  absl::Status status_;
  bool ended_ = false;

  std::unique_ptr<tensorflow::Thread> thread_;
};

class GatherReceipts : public UnaryIterator<GatherReceipts> {
 public:
  using UnaryIterator::UnaryIterator;
  static constexpr int kSingleInputs = 1;

  static absl::Status Check(const UnaryDataset<GatherReceipts>& dataset) {
    if (dataset.upstream().output_dtypes() ==
        DataTypeVector{tensorflow::DT_STRING}) {
      return absl::OkStatus();
    }
    return InvalidArgument("Receipts are strings.");
  }
  static std::optional<int64_t> Count(const UnaryDataset<GatherReceipts>&) {
    return tensorflow::data::kUnknownCardinality;
  }

  absl::Status Initialize(IteratorContext* ctx) override {
    gatherer_.emplace(ctx);
    return gatherer_->Start(dataset()->upstream(), this);
  }

 protected:
  absl::Status GetNextInternal(IteratorContext*, std::vector<Tensor>* out,
                               bool* end) override {
    return gatherer_->Take(out, end);
  }
  absl::Status SaveInternal(SerializationContext*,
                            IteratorStateWriter*) override {
    return absl::UnimplementedError("A save resumes from its own log.");
  }
  absl::Status RestoreInternal(IteratorContext*,
                               IteratorStateReader*) override {
    return absl::UnimplementedError("A save resumes from its own log.");
  }

 private:
  ProcessBound<Gatherer> gatherer_;
};

REGISTER_KERNEL_BUILDER(
    Name("TfsnapGatherReceiptsDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<UnaryDataset<GatherReceipts>>);

}  // namespace
}  // namespace tfsnap
