#include "kernels/datasets/read_dataset.h"

#include "absl/strings/str_split.h"

namespace tfsnap {

// Hands out ranges of items, each with its epoch, so that workers agree on it.
// They start small, so that all workers get some of a small dataset.
class ReadDataset::Splits : public CountingSplitProvider {
 public:
  explicit Splits(View view) : view_(std::move(view)) {}

 protected:
  absl::Status SplitAt(int64_t n, int64_t resets, Tensor* split,
                       bool* end) override {
    const int64_t most = std::max<int64_t>(4096 / view_.item_examples, 1);
    const auto start = [&](int64_t k) {
      const int64_t ramp = std::min(k, most);
      return ramp * (ramp + 1) / 2 + (k - ramp) * most;
    };
    // A split may lie ahead of the save: its worker waits, not the dispatcher.
    if (start(n) >= view_.root->extent().count) {
      view_.root->Refresh().IgnoreError();
    }
    const Extent extent = view_.root->extent();
    *end = extent.complete && start(n) >= extent.count;
    *split = Int64Vector({resets, start(n), start(n + 1)});
    return absl::OkStatus();
  }

 private:
  View view_;
};

ReadDataset::ReadDataset(OpKernelContext* ctx) : ProgramDataset(ctx, kEmpty) {
  name_ = "::TfsnapRead";
  // Stock would add a prefetch after the reader, and checkpoints would then
  // hold its buffer. The reader needs none, since it reads ahead itself.
  tensorflow::data::Options options;
  options.mutable_optimization_options()->set_inject_prefetch(false);
  set_options(options);
}

absl::Status ReadDataset::Init(OpKernelContext*) {
  TFSNAP_ASSIGN(const std::string epochs,
                ScalarString(input(kEpochKey), "epochs"));
  TFSNAP_ASSIGN(start_, ScalarString(input(kStart), "start"));
  const size_t outputs = output_dtypes().size();
  const auto& splits_types = attr("splits_types").list().i();
  if (input(kTimeout).dims() != 0 ||
      input(kLoadKeys).NumElements() != input(kPaths).NumElements() ||
      input(kWaits).NumElements() != input(kPaths).NumElements() ||
      input(kSpecs).NumElements() != input(kPaths).NumElements() ||
      splits_types.size() != outputs || output_shapes().size() != outputs) {
    return InvalidArgument("An input of the reader has the wrong shape.");
  }
  const double timeout = input(kTimeout).scalar<double>()();
  std::vector<Location> locations;
  for (int64_t i = 0; i < input(kPaths).NumElements(); ++i) {
    locations.push_back(
        {input(kPaths).flat<tstring>()(i), input(kLoadKeys).flat<tstring>()(i),
         input(kWaits).flat<bool>()(i), input(kSpecs).flat<tstring>()(i)});
  }
  ViewSource source{Strings(input(kSteps)), OpenerOf(std::move(locations)),
                    AsArrays(list_input())};
  source.timeout =
      timeout < 0 ? absl::InfiniteDuration() : absl::Seconds(timeout);
  for (size_t i = 0; i < outputs; ++i) {
    source.columns.push_back(
        {AsDType(output_dtypes()[i]), AsPartialShape(output_shapes()[i]),
         static_cast<DType>(std::max<int>(splits_types[i], 0)),
         /*sparse=*/splits_types[i] < 0});
  }
  old_ = OldReader(epochs, &source);
  TFSNAP_ASSIGN(open_, OpenView::Of(std::move(source)));
  TFSNAP_ASSIGN(const View view, open_->source()->NewView());

  AddTensors();
  program_->views = {{0, open_->source()}};
  program_->slots = {{StepState::Of(old_.epoch_key())}};
  program_->stages = {"elements 0 0 0 0"};
  program_->has_looks = attr("steady").b();
  old_.AddStages(view.tables, program_.get());
  if (!attr("strict").b()) start_policy_ = RestorePolicy::kChanges;
  if (const Batch* batch = view.last_batch;
      batch && program_->stages.size() == 1)
    std::tie(batch_size_, drop_remainder_) =
        std::pair(batch->size(), batch->drop_remainder());
  return absl::OkStatus();
}

absl::StatusOr<const ReadDataset*> ReadDataset::In(const Tensor& variant) {
  DatasetBase* dataset;
  TFSNAP_TRY(tensorflow::data::GetDatasetFromVariantTensor(variant, &dataset));
  if (dataset->type_string() == "TfsnapReadDataset")
    return static_cast<ReadDataset*>(dataset);
  return InvalidArgument("The dataset is not a tfsnap view.");
}

absl::Status ReadDataset::Gather(const Tensor& indices,
                                 tensorflow::CancellationManager* cancellation,
                                 std::vector<Tensor>* out) const {
  const auto flat = indices.flat<int64_t>();
  if (indices.dims() > 1)
    return InvalidArgument("Index with an integer, or a list of one or more.");
  Arrays element;
  TFSNAP_TRY(open_->Gather({flat.data(), flat.data() + flat.size()},
                           /*as_batch=*/indices.dims() == 1,
                           CancelledBy(cancellation), &element));
  AppendTensors(element, out);
  return absl::OkStatus();
}

int64_t ReadDataset::CardinalityInternal(
    tensorflow::data::CardinalityOptions) const {
  return start_.empty() && old_.gives_items()
             ? open_->Length()
             : tensorflow::data::kUnknownCardinality;
}

absl::Status ReadDataset::MakeSplitProviders(
    std::vector<std::unique_ptr<SplitProvider>>* providers) const {
  TFSNAP_ASSIGN(View view, source()->NewView());
  providers->push_back(std::make_unique<Splits>(std::move(view)));
  return absl::OkStatus();
}

namespace {

REGISTER_KERNEL_BUILDER(
    Name("TfsnapReadDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<ReadDataset>);
REGISTER_KERNEL_BUILDER(Name("TfsnapRead").Device(tensorflow::DEVICE_CPU),
                        DatasetKernel<ReadDataset>);

}  // namespace
}  // namespace tfsnap
