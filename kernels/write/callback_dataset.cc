#include "kernels/write/callback_dataset.h"

namespace tfsnap {
namespace {

class CallbackDataset : public DatasetBase {
 public:
  CallbackDataset(const DatasetBase& like, int64_t cardinality, StartPull start)
      : DatasetBase(tensorflow::data::DatasetContext({"Callback", "Callback"})),
        dtypes_(like.output_dtypes()),
        shapes_(like.output_shapes()),
        cardinality_(cardinality),
        start_(std::move(start)) {}

  const DataTypeVector& output_dtypes() const override { return dtypes_; }
  const std::vector<PartialTensorShape>& output_shapes() const override {
    return shapes_;
  }
  std::string DebugString() const override { return "Callback"; }
  int64_t CardinalityInternal(
      tensorflow::data::CardinalityOptions) const override {
    return cardinality_;
  }
  absl::Status CheckExternalState() const override { return NotStorable(); }
  absl::Status InputDatasets(std::vector<const DatasetBase*>*) const override {
    return absl::OkStatus();
  }

 protected:
  absl::Status AsGraphDefInternal(SerializationContext*,
                                  DatasetGraphDefBuilder*,
                                  tensorflow::Node**) const override {
    return NotStorable();
  }
  std::unique_ptr<IteratorBase> MakeIteratorInternal(
      const std::string& prefix) const override {
    return std::make_unique<Iterator>(
        Iterator::Params{this, prefix + "::Callback"});
  }

 private:
  static absl::Status NotStorable() {
    return absl::UnimplementedError(Iterator::kNoCheckpoint);
  }

  class Iterator
      : public WithoutCheckpoint<
            Iterator, tensorflow::data::DatasetIterator<CallbackDataset>> {
   public:
    static constexpr char kNoCheckpoint[] =
        "A callback dataset cannot be serialised.";
    using WithoutCheckpoint::WithoutCheckpoint;

    absl::Status Initialize(IteratorContext* ctx) override {
      TFSNAP_ASSIGN(pull_, dataset()->start_(ctx));
      return absl::OkStatus();
    }

   protected:
    absl::Status GetNextInternal(IteratorContext* ctx, std::vector<Tensor>* out,
                                 bool* end) override {
      return pull_(ctx, out, end);
    }

   private:
    Pull pull_;
  };

  const DataTypeVector dtypes_;
  const std::vector<PartialTensorShape> shapes_;
  const int64_t cardinality_;
  const StartPull start_;
};

}  // namespace

absl::StatusOr<Tensor> MakeCallbackDataset(const Tensor& like,
                                           bool same_cardinality,
                                           StartPull start) {
  TFSNAP_ASSIGN(DatasetBase * model, DatasetIn(like));
  auto* dataset = new CallbackDataset(
      *model,
      same_cardinality
          ? model->Cardinality(tensorflow::data::CardinalityOptions())
          : tensorflow::data::kUnknownCardinality,
      std::move(start));
  dataset->Initialize({});
  Tensor variant(tensorflow::DT_VARIANT, {});
  TFSNAP_TRY(tensorflow::data::StoreDatasetInVariantTensor(dataset, &variant));
  return variant;
}

absl::StatusOr<DatasetBase*> DatasetIn(const Tensor& variant) {
  DatasetBase* dataset;
  TFSNAP_TRY(tensorflow::data::GetDatasetFromVariantTensor(variant, &dataset));
  return dataset;
}

absl::StatusOr<std::unique_ptr<IteratorBase>> Iterate(const Tensor& variant,
                                                      IteratorContext* ctx) {
  TFSNAP_ASSIGN(DatasetBase * dataset, DatasetIn(variant));
  std::unique_ptr<IteratorBase> iterator;
  TFSNAP_TRY(dataset->MakeIterator(ctx, nullptr, "Part", &iterator));
  return iterator;
}

}  // namespace tfsnap
