// Runs stages on the elements of any dataset. It stands for the steps that
// stock does not have, in the form of a pipeline that is otherwise in stock's
// ops.
#include <mutex>

#include "core/stream/arguments.h"
#include "kernels/common/unary_dataset.h"
#include "kernels/migrations/old_words.h"

namespace tfsnap {

namespace {

// Gives the elements of any iterator. A ref's origin has their values.
class IteratorStage : public Stage {
 public:
  using Pull = std::function<absl::Status(std::vector<Tensor>*, bool*)>;
  IteratorStage(StreamContext* context, int columns, Pull pull)
      : Stage(context, nullptr), columns_(columns), pull_(std::move(pull)) {}

  void StartPass() override {}
  ViewStage* Stored() override { return nullptr; }
  Gives gives() const override { return Gives::kOther; }
  int columns() const override { return columns_; }
  Key KeyOf(const Ref&) const override { return {}; }

  Outcome Choose(Ref* ref) override {
    std::vector<Tensor> element;
    if (const absl::Status status =
            ended_ ? absl::OkStatus() : pull_(&element, &ended_);
        !status.ok())
      return context_.Fail(status);
    if (ended_) return Outcome::kEnd;
    *ref = {std::make_shared<Arrays>(AsArrays(std::move(element)))};
    return Outcome::kElement;
  }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    std::vector<const Arrays*> elements;
    for (const Ref& ref : refs) elements.push_back(&ref.As<Arrays>());
    return TableOf(elements, request.wanted);
  }

 private:
  const int columns_;
  const Pull pull_;
  bool ended_ = false;
};

class StagesIterator
    : public WithoutCheckpoint<StagesIterator, UnaryIterator<StagesIterator>> {
 public:
  enum Input { kDataset, kStages, kTensors };
  static constexpr int kSingleInputs = kTensors;
  static constexpr char kNoCheckpoint[] =
      "This `pack_examples` or `batch_by_tokens` has no checkpoint. Make its "
      "dataset outside tf.function, and use no tf.data service.";
  using WithoutCheckpoint::WithoutCheckpoint;

  static absl::Status Check(const SerializableDataset&) {
    return absl::OkStatus();
  }
  static std::optional<int64_t> Count(
      const UnaryDataset<StagesIterator>& dataset) {
    if (dataset.upstream().Cardinality() ==
        tensorflow::data::kInfiniteCardinality)
      return std::nullopt;
    return tensorflow::data::kUnknownCardinality;
  }

  absl::Status Initialize(IteratorContext* ctx) override {
    const auto& d = *dataset();
    // A save's fingerprint holds these words, so they stay those of version 2.
    for (const std::string& stage : Strings(d.input(kStages)))
      program_.stages.push_back(InNewWords(stage));
    program_.arrays = AsArrays(d.list_input());
    auto source = std::make_unique<IteratorStage>(
        &context_, d.upstream().output_dtypes().size(),
        [this](std::vector<Tensor>* out, bool* end) {
          return input_->GetNext(ctx_, out, end);
        });
    TFSNAP_ASSIGN(top_, Arguments::Parse(&context_, std::move(source)));
    if (top_->columns() != d.output_dtypes().size())
      return InvalidArgument("The outputs do not fit the stages.");
    top_->Start();
    return UnaryIterator::Initialize(ctx);
  }

 protected:
  absl::Status GetNextInternal(IteratorContext* ctx, std::vector<Tensor>* out,
                               bool* end) override {
    std::lock_guard lock(mu_);
    ctx_ = ctx;
    Ref ref;
    const Outcome outcome = top_->Next(&ref);
    if ((*end = outcome == Outcome::kEnd)) return absl::OkStatus();
    if (outcome != Outcome::kElement) return context_.error;
    TFSNAP_ASSIGN(const Table table,
                  top_->Compute({&ref, 1}, Request::All(top_->columns())));
    TFSNAP_ASSIGN(const Arrays element, ArraysOf(table, 0));
    AppendTensors(element, out);
    return absl::OkStatus();
  }

 private:
  std::mutex mu_;
  IteratorContext* ctx_ = nullptr;  // Of the current call.
  Program program_;
  StreamContext context_{program_};
  std::unique_ptr<Stage> top_;
};

REGISTER_KERNEL_BUILDER(
    Name("TfsnapStagesDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<UnaryDataset<StagesIterator>>);

}  // namespace

}  // namespace tfsnap
