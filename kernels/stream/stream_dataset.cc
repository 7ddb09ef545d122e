// The dataset op around a stream. ops/stream_ops.cc describes its inputs.
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "kernels/common/dataset_support.h"
#include "kernels/common/process_bound.h"
#include "kernels/read/tf/batch_size_mark.h"
#include "kernels/stream/functions.h"
#include "kernels/stream/stream_reader.h"

namespace tfsnap {
namespace {

constexpr char kPrefix[] = "::TfsnapStream";

class StreamDataset : public SerializableDataset {
 public:
  enum Input {
    kStock,
    kStages,
    kStepKeys,
    kEpochKey,
    kHistoryKey,
    kStart,
    kTensors
  };

  explicit StreamDataset(OpKernelContext* ctx)
      : SerializableDataset(ctx, kTensors),
        library_(tensorflow::OpRegistry::Global()) {
    const auto& def = ctx->op_kernel().def();
    const auto get = [&](const char* name, auto* value) {
      status_.Update(tensorflow::GetNodeAttr(def, name, value));
    };
    get("functions", &functions_);
    get("hosts", &hosts_);
    get("shares_rows", &shares_rows_);
    get("batch_size", &batch_size_);
    get("steady", &advance_epoch_at_end_);
    get("strict", &strict_);
    get("looks_ahead", &looks_ahead_);
    get("in_order", &in_order_);
    get("repeatable", &repeatable_);
    get("keyed", &keyed_);
    get("gives_keys", &gives_keys_);
    const auto& all = *ctx->function_library()->GetFunctionLibraryDefinition();
    for (const tensorflow::NameAttrList& function : functions_) {
      const auto reachable = all.ReachableDefinitions(function.name());
      status_.Update(reachable.ok() ? library_.AddLibrary(*reachable)
                                    : reachable.status());
    }
  }

  absl::Status Init() {
    TFSNAP_TRY(status_);
    TFSNAP_TRY(
        tensorflow::data::GetDatasetFromVariantTensor(input(kStock), &stock_));
    TFSNAP_ASSIGN(const std::string epoch_key,
                  ScalarString(input(kEpochKey), "epochs"));
    TFSNAP_ASSIGN(const std::string history_key,
                  ScalarString(input(kHistoryKey), "history"));
    TFSNAP_ASSIGN(start_, ScalarString(input(kStart), "start"));
    epochs_ = EpochCounterFor(epoch_key);
    if (!history_key.empty()) history_ = StepState::Of(history_key);
    for (const std::string& key : Strings(input(kStepKeys)))
      steps_.push_back(StepState::Of(key));
    if (hosts_.empty()) return absl::OkStatus();
    const std::vector<Tensor> tensors = list_input();
    if (hosts_.size() != 3 || hosts_[0] < 0 || hosts_[1] < 1 ||
        hosts_[1] > hosts_[2] - hosts_[0] || tensors.size() < columns()) {
      return InvalidArgument("The stream's hosts are malformed.");
    }
    sharing_ = {hosts_[0],
                hosts_[1],
                hosts_[2],
                shares_rows_,
                {tensors.end() - columns(), tensors.end()}};
    return absl::OkStatus();
  }

  absl::Status InputDatasets(
      std::vector<const DatasetBase*>* all) const override {
    all->push_back(stock_);
    return absl::OkStatus();
  }
  absl::Status CheckExternalState() const override {
    return keyed_ ? absl::OkStatus() : stock_->CheckExternalState();
  }
  int64_t CardinalityInternal(
      tensorflow::data::CardinalityOptions options) const override {
    const int64_t count = stock_->Cardinality(options);
    if (count < 0) return count;
    // With stages of its own, only an iterator finds out where `start` is.
    if (absl::StrContains(start_, "bookmark="))
      return tensorflow::data::kUnknownCardinality;
    return count * sharing_.taken;
  }

 protected:
  std::unique_ptr<IteratorBase> MakeIteratorInternal(
      const std::string& prefix) const override {
    return std::make_unique<Iterator>(Iterator::Params{this, prefix + kPrefix});
  }

  absl::Status AsGraphDefInternal(SerializationContext* ctx,
                                  DatasetGraphDefBuilder* graph,
                                  tensorflow::Node** output) const override {
    for (const tensorflow::NameAttrList& function : functions_) {
      TFSNAP_TRY(graph->AddFunction(ctx, function.name(), library_));
    }
    TFSNAP_TRY(SerializableDataset::AsGraphDefInternal(ctx, graph, output));
    if (!ctx->is_graph_rewrite() || batch_size_ == 0) return absl::OkStatus();
    return AddBatchSizeMark(*this, std::abs(batch_size_), batch_size_ < 0,
                            graph, output);
  }

 private:
  class Iterator : public tensorflow::data::DatasetIterator<StreamDataset> {
   public:
    using DatasetIterator::DatasetIterator;
    ~Iterator() override {
      if (functions_) functions_->Cancel();
    }

    bool SymbolicCheckpointCompatible() const override { return true; }

    absl::Status Initialize(IteratorContext* ctx) override {
      const StreamDataset& d = *dataset();
      if (ctx->is_restoring()) return absl::OkStatus();
      const bool left_to_stock =
          d.start_.empty() && absl::c_any_of(d.steps_, [](const auto& step) {
            return step->left_to_stock.load();
          });
      if (left_to_stock || !ctx->split_providers().empty())
        return MakeStockIterator(ctx);
      if (!d.start_.empty()) {
        return GoOnFrom(
            ctx, d.start_,
            d.strict_ ? RestorePolicy::kBatches : RestorePolicy::kChanges);
      }
      return Start(ctx);
    }

   protected:
    std::shared_ptr<tensorflow::data::model::Node> CreateNode(
        IteratorContext*,
        tensorflow::data::model::Node::Args args) const override {
      return tensorflow::data::model::MakeKnownRatioNode(std::move(args), 1);
    }

    absl::Status GetNextInternal(IteratorContext* ctx, std::vector<Tensor>* out,
                                 bool* end) override {
      if (stock_) return stock_->GetNext(ctx, out, end);
      const InBackground background(IsInSave(ctx));
      std::lock_guard lock(mu_);
      // An iterator that is made during a restore need not be restored itself.
      if (!reader_) TFSNAP_TRY(Start(ctx));
      TFSNAP_TRY(reader_->Next(ctx->cancellation_manager(), out, end));
      // Later, a thread that works ahead may hold the stream through a read.
      if (!std::exchange(has_given_, true))
        reader_->Save(&state_).IgnoreError();
      state_.ended = *end;
      if (dataset()->gives_keys_ && !*end)
        out->insert(out->begin(),
                    Int64Vector({state_.epoch, reader_->position().examples}));
      return absl::OkStatus();
    }

    absl::Status SaveInternal(SerializationContext* ctx,
                              IteratorStateWriter* writer) override {
      if (stock_) return SaveInput(ctx, writer, stock_);
      std::lock_guard lock(mu_);
      if (!reader_) return absl::OkStatus();
      // Stock's steps check their functions, and in a symbolic checkpoint do so
      // for the whole pipeline at once.
      if (!ctx->symbolic_checkpoint())
        TFSNAP_TRY(ctx->HandleCheckExternalStateStatus(
            dataset()->CheckExternalState()));
      state_.next_epoch =
          std::max(dataset()->epochs_->load(), state_.epoch + 1);
      state_.consumed = ctx->symbolic_checkpoint();
      TFSNAP_TRY(reader_->Save(&state_));
      return writer->WriteScalar(prefix(), "state", state_.Encode());
    }

    absl::Status RestoreInternal(IteratorContext* ctx,
                                 IteratorStateReader* reader) override {
      std::lock_guard lock(mu_);
      if (tstring text; reader->ReadScalar(prefix(), "state", &text).ok()) {
        stock_.reset();
        return GoOnFrom(ctx, text, RestorePolicy::kExact);
      }
      // The first release ran these steps as stock's, and saved their buffers.
      TFSNAP_TRY(MakeStockIterator(ctx));
      const absl::Status status = RestoreInput(ctx, reader, stock_);
      if (absl::IsNotFound(status)) {
        return FailedPrecondition("The checkpoint has no state for ", prefix(),
                                  ": it is from a pipeline with other steps. "
                                  "Build the dataset as it was.");
      }
      TFSNAP_TRY(status);
      for (const auto& step : dataset()->steps_) step->left_to_stock = true;
      if (dataset()->keyed_) {
        LOG(WARNING)
            << "tfsnap: this checkpoint holds TensorFlow's own state, so the "
               "iterator goes on with TensorFlow's random numbers. Those are "
               "not repeated after another restore.";
      }
      return absl::OkStatus();
    }

   private:
    // It has the keys in a checkpoint that it would have without this dataset.
    absl::Status MakeStockIterator(IteratorContext* ctx) {
      const std::string outer(absl::StripSuffix(prefix(), kPrefix));
      return dataset()->stock_->MakeIterator(ctx, this, outer, &stock_);
    }

    absl::Status Start(IteratorContext* ctx) {
      const StreamDataset& d = *dataset();
      TFSNAP_TRY(MakeReader(
          ctx, d.advance_epoch_at_end_ ? d.epochs_->load() : (*d.epochs_)++));
      return reader_->Begin([](Stream& stream) {
        stream.Start();
        return absl::OkStatus();
      });
    }

    absl::Status MakeReader(IteratorContext* ctx, int64_t epoch) {
      const StreamDataset& d = *dataset();
      reader_.reset();
      functions_.emplace(ctx, &d.library_, d.functions_);
      state_ = {};
      has_given_ = false;
      state_.epoch = epoch;
      context_ = {&*functions_, epoch};
      context_.among_hosts = d.sharing_.total > 0;
      context_.looks_ahead = d.looks_ahead_;
      context_.reads_all = d.sharing_.total <= d.sharing_.taken;
      Stream::Options options;
      if (!d.hosts_.empty())
        options.hosts = absl::StrCat("hosts ", absl::StrJoin(d.hosts_, " "));
      options.bookmarks_always = !d.repeatable_;
      // Any later iterator has other orders, and is in no checkpoint.
      if (!d.history_taken_.exchange(true)) options.history = d.history_;
      TFSNAP_ASSIGN(auto stream,
                    Stream::Create(Strings(d.input(kStages)), d.list_input(),
                                   &context_, options));
      if (stream->top().columns() != d.columns() ||
          (d.shares_rows_ && !stream->top().GivesGroups())) {
        return InvalidArgument("The stream's outputs do not fit its stages.");
      }
      const int threads =
          d.looks_ahead_ ? ThreadsAhead(ctx->runner_threadpool_size()) : 0;
      reader_.emplace(std::move(stream), &context_, d.sharing_,
                      StreamReader::Options{threads, d.in_order_});
      return absl::OkStatus();
    }

    absl::Status GoOnFrom(IteratorContext* ctx, std::string_view text,
                          RestorePolicy policy) {
      const StreamDataset& d = *dataset();
      TFSNAP_ASSIGN(ViewState saved, ViewState::Parse(text));
      // Whoever asks for a state as plain data takes it from the last step.
      if (policy != RestorePolicy::kExact && !saved.bookmark.empty())
        saved.consumed = true;
      ViewState next = saved;
      const bool goes_on_to_next =
          saved.ended && policy != RestorePolicy::kExact;
      if (goes_on_to_next) next.GoToNextEpoch(d.advance_epoch_at_end_);
      TFSNAP_TRY(MakeReader(ctx, next.epoch));
      TFSNAP_TRY(reader_->Begin([&](Stream& stream) {
        if (stream.is_a_view()) return stream.Restore(next, policy);
        TFSNAP_TRY(stream.Restore(saved, policy));  // For its counts of passes.
        if (goes_on_to_next) stream.Start();
        return absl::OkStatus();
      }));
      state_.ended = next.ended;
      *d.epochs_ = d.advance_epoch_at_end_ ? next.epoch : next.next_epoch;
      return absl::OkStatus();
    }

    std::unique_ptr<IteratorBase>
        stock_;  // If the stock dataset has taken over.
    // A handler for Ctrl-C can run during a wait, and save this iterator.
    std::recursive_mutex mu_;
    ProcessBound<Functions> functions_;
    StreamContext context_;
    ProcessBound<StreamReader> reader_;
    ViewState state_;
    bool has_given_ = false;
  };

  size_t columns() const { return output_dtypes().size() - gives_keys_; }

  absl::Status status_;  // Of the constructor.
  DatasetBase* stock_ = nullptr;
  std::vector<tensorflow::NameAttrList> functions_;
  tensorflow::FunctionLibraryDefinition library_;
  std::vector<int64_t> hosts_;
  int64_t batch_size_ = 0;
  bool shares_rows_, advance_epoch_at_end_, strict_, looks_ahead_, in_order_,
      repeatable_, keyed_, gives_keys_;
  std::string start_;
  Sharing sharing_;
  std::shared_ptr<EpochCounter> epochs_;
  std::vector<std::shared_ptr<StepState>> steps_;
  std::shared_ptr<StepState> history_;
  mutable std::atomic<bool> history_taken_{false};
};

REGISTER_KERNEL_BUILDER(
    Name("TfsnapStreamDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<StreamDataset>);

}  // namespace
}  // namespace tfsnap
