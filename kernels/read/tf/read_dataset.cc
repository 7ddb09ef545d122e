#include "kernels/read/tf/read_dataset.h"

#include "absl/strings/str_split.h"
#include "kernels/common/process_bound.h"
#include "kernels/read/tf/batch_size_mark.h"

namespace tfsnap {
namespace {

using tensorflow::data::kInfiniteCardinality;
using tensorflow::data::kUnknownCardinality;

// The key of a load that has a cache goes on with its size and its folder.
std::shared_ptr<DiskCache> CacheOf(const std::string& load) {
  const std::vector<std::string> words =
      absl::StrSplit(load, absl::MaxSplits(' ', 2));
  int64_t bytes;
  if (words.size() < 3 || !absl::SimpleAtoi(words[1], &bytes) || bytes < 0)
    return nullptr;
  return SharedByKey<DiskCache>(load, words[2], bytes);
}

RowSize SizeOfRow(const std::vector<ColumnSpec>& columns, int batch_rank) {
  RowSize row;
  for (const ColumnSpec& column : columns) {
    const bool plain = tensorflow::DataTypeCanUseMemcpy(column.dtype);
    int64_t bytes =
        plain ? tensorflow::DataTypeSize(column.dtype) : sizeof(tstring);
    row.exact &= plain && !column.shape.unknown_rank();
    for (int d = batch_rank; d < column.shape.dims(); ++d) {
      const int64_t size = column.shape.dim_size(d);
      row.exact &= size >= 0;
      bytes = Times(bytes, size < 0 ? 1 : size);
    }
    row.least_bytes = std::min(row.least_bytes + bytes, kEndless);
  }
  return row;
}

}  // namespace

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

class ReadDataset::Iterator
    : public tensorflow::data::DatasetIterator<ReadDataset> {
 public:
  using DatasetIterator::DatasetIterator;

  bool SymbolicCheckpointCompatible() const override { return true; }

  absl::Status Initialize(IteratorContext* ctx) override {
    const ReadDataset& d = *dataset();
    TFSNAP_ASSIGN(View view, d.NewView());
    if (!ctx->split_providers().empty()) {
      splits_ = ctx->split_providers()[0];
      for (SnapshotList* list : view.lists) list->NeedFinalOrder();
    }
    in_save_ = IsInSave(ctx);
    const int threads = ThreadsAhead(ctx->runner_threadpool_size());
    reader_.emplace(std::move(view),
                    ReadOptions{d.columns_, d.row_size_, d.EmptyBatch(),
                                d.timeout_, threads});
    state_.epoch = d.advance_epoch_at_end_ || ctx->is_restoring()
                       ? d.epochs_->load()
                       : (*d.epochs_)++;
    reader_->Reposition([&](View*, Cursor* cursor) {
      cursor->SeekItems(state_.epoch, 0, splits_ ? 0 : kEndless);
    });
    const tstring& start = d.input(kStart).scalar<tstring>()();
    if (start.empty() || ctx->is_restoring()) return absl::OkStatus();
    return GoOnFrom(
        start, d.strict_ ? RestorePolicy::kBatches : RestorePolicy::kChanges);
  }

 protected:
  std::shared_ptr<tensorflow::data::model::Node> CreateNode(
      IteratorContext*,
      tensorflow::data::model::Node::Args args) const override {
    return tensorflow::data::model::MakeSourceNode(std::move(args));
  }

  absl::Status GetNextInternal(IteratorContext* ctx, std::vector<Tensor>* out,
                               bool* end) override {
    const InBackground background(in_save_);
    std::lock_guard lock(mu_);
    for (;;) {
      TFSNAP_TRY(reader_->Next(ctx->cancellation_manager(), out, end));
      state_.ended = *end;
      if (!*end || !splits_) return absl::OkStatus();
      Tensor split;
      TFSNAP_TRY(splits_->GetNext(&split, end));
      if (*end) return absl::OkStatus();
      if (split.dtype() != tensorflow::DT_INT64 || split.NumElements() != 3) {
        return InvalidArgument("The reader was given another dataset's split.");
      }
      const auto range = split.flat<int64_t>();
      reader_->Reposition([&](View*, Cursor* cursor) {
        cursor->SeekItems(range(0), range(1), range(2));
      });
    }
  }

  absl::Status SkipInternal(IteratorContext* ctx, int count, bool* end,
                            int* skipped) override {
    if (splits_) return DatasetIterator::SkipInternal(ctx, count, end, skipped);
    const InBackground background(in_save_);
    std::lock_guard lock(mu_);
    TFSNAP_ASSIGN(*skipped, reader_->Skip(ctx->cancellation_manager(), count));
    *end = *skipped < count;
    return absl::OkStatus();
  }

  absl::Status SaveInternal(SerializationContext* ctx,
                            IteratorStateWriter* writer) override {
    if (splits_) {
      return absl::UnimplementedError(
          "A tfsnap dataset that takes splits from a service has no "
          "checkpoint.");
    }
    std::lock_guard lock(mu_);
    state_.next_epoch = std::max(dataset()->epochs_->load(), state_.epoch + 1);
    state_.consumed = ctx->symbolic_checkpoint();
    TFSNAP_TRY(reader_->Save(&state_));
    return writer->WriteScalar(prefix(), "state", state_.Encode());
  }

  absl::Status RestoreInternal(IteratorContext*,
                               IteratorStateReader* reader) override {
    tstring text;
    if (!reader->ReadScalar(prefix(), "state", &text).ok()) {
      return FailedPrecondition("The checkpoint has no state for ", prefix(),
                                ": it is from a pipeline with other steps. "
                                "Build the dataset as it was.");
    }
    std::lock_guard lock(mu_);
    return GoOnFrom(text, RestorePolicy::kExact);
  }

 private:
  absl::Status GoOnFrom(std::string_view text, RestorePolicy policy) {
    TFSNAP_ASSIGN(ViewState saved, ViewState::Parse(text));
    if (saved.ended && policy != RestorePolicy::kExact) {
      saved.GoToNextEpoch(dataset()->advance_epoch_at_end_);
    }
    absl::Status status;
    reader_->Reposition([&](View* view, Cursor* cursor) {
      cursor->reads().Clear();
      status = RestoreView(saved, policy, view);
      // Only a checkpoint has the rows of a half-read share, in its buffers.
      if (policy != RestorePolicy::kExact) saved.position.row = 0;
      cursor->Seek(saved.epoch, saved.position);
    });
    TFSNAP_TRY(status);
    state_.snapshots = 0;  // So that the view is described again.
    state_.epoch = saved.epoch;
    state_.ended = saved.ended;
    *dataset()->epochs_ =
        dataset()->advance_epoch_at_end_ ? saved.epoch : saved.next_epoch;
    return absl::OkStatus();
  }

  // A handler for Ctrl-C can run during a wait, and save this iterator.
  std::recursive_mutex mu_;
  std::shared_ptr<SplitProvider> splits_;
  ProcessBound<Reader> reader_;
  bool in_save_ = false;
  ViewState state_;
};

ReadDataset::ReadDataset(OpKernelContext* ctx)
    : SerializableDataset(ctx, kEmpty) {
  const auto& def = ctx->op_kernel().def();
  tensorflow::TryGetNodeAttr(def, "splits_types", &splits_types_);
  tensorflow::TryGetNodeAttr(def, "steady", &advance_epoch_at_end_);
  tensorflow::TryGetNodeAttr(def, "strict", &strict_);
  // Stock would add a prefetch after the reader, and checkpoints would then
  // hold its buffer. The reader needs none, since it reads ahead itself.
  tensorflow::data::Options options;
  options.mutable_optimization_options()->set_inject_prefetch(false);
  set_options(options);
}

absl::Status ReadDataset::Init() {
  TFSNAP_ASSIGN(std::string epochs, ScalarString(input(kEpochKey), "epochs"));
  TFSNAP_TRY(ScalarString(input(kStart), "start").status());
  const size_t outputs = output_dtypes().size();
  if (input(kTimeout).dims() != 0 ||
      input(kLoadKeys).NumElements() != input(kPaths).NumElements() ||
      input(kWaits).NumElements() != input(kPaths).NumElements() ||
      input(kSpecs).NumElements() != input(kPaths).NumElements() ||
      splits_types_.size() != outputs || output_shapes().size() != outputs) {
    return InvalidArgument("An input of the reader has the wrong shape.");
  }
  const double timeout = input(kTimeout).scalar<double>()();
  timeout_ = timeout < 0 ? absl::InfiniteDuration() : absl::Seconds(timeout);
  epochs_ = EpochCounterFor(epochs);
  TFSNAP_ASSIGN(view_, NewView());
  for (size_t i = view_.by_rows; i < outputs; ++i) {
    const int splits = splits_types_[i];
    columns_.push_back({output_dtypes()[i], output_shapes()[i],
                        static_cast<tensorflow::DataType>(std::max(splits, 0)),
                        /*sparse=*/splits < 0});
  }
  row_size_ = SizeOfRow(columns_, view_.by_rows ? 0 : view_.batch_levels);
  bool fits = !columns_.empty() && (view_.total_shares == 0 || view_.by_rows ||
                                    EmptyBatch().size() == outputs);
  fits &= view_.columns + 2 * view_.with_index == columns_.size();
  return fits ? absl::OkStatus()
              : InvalidArgument("The reader's outputs do not fit its view.");
}

absl::StatusOr<const ReadDataset*> ReadDataset::In(const Tensor& variant) {
  DatasetBase* dataset;
  TFSNAP_TRY(tensorflow::data::GetDatasetFromVariantTensor(variant, &dataset));
  if (dataset->type_string() == "TfsnapReadDataset")
    return static_cast<ReadDataset*>(dataset);
  return InvalidArgument("The dataset is not a tfsnap view.");
}

absl::StatusOr<View> ReadDataset::NewView() const {
  return View::Parse(
      Strings(input(kSteps)),
      [this](int64_t i,
             int components) -> absl::StatusOr<std::shared_ptr<Snapshot>> {
        if (i >= input(kPaths).NumElements()) {
          return InvalidArgument(
              "The view names a path that it was not given.");
        }
        const std::string path = input(kPaths).flat<tstring>()(i);
        const std::string load = input(kLoadKeys).flat<tstring>()(i);
        const bool wait = input(kWaits).flat<bool>()(i);
        const std::string spec = input(kSpecs).flat<tstring>()(i);
        return SharedByKey<Snapshot>(
            absl::StrCat(load, " ", components, " ", wait, " ", path), path,
            components, wait, spec, CacheOf(load));
      },
      list_input());
}

std::vector<Tensor> ReadDataset::EmptyBatch() const {
  const std::vector<Tensor> all = list_input();
  return {all.begin() + view_.tables, all.end()};
}

std::unique_ptr<IteratorBase> ReadDataset::MakeIteratorInternal(
    const std::string& prefix) const {
  return std::make_unique<Iterator>(
      Iterator::Params{this, prefix + "::TfsnapRead"});
}

absl::Status ReadDataset::AsGraphDefInternal(SerializationContext* ctx,
                                             DatasetGraphDefBuilder* graph,
                                             tensorflow::Node** output) const {
  TFSNAP_TRY(SerializableDataset::AsGraphDefInternal(ctx, graph, output));
  const Batch* batch = view_.last_batch;
  if (!ctx->is_graph_rewrite() || !batch || view_.total_shares > 0 ||
      view_.by_rows) {
    return absl::OkStatus();
  }
  return AddBatchSizeMark(*this, batch->size(), batch->drop_remainder(), graph,
                          output);
}

int64_t ReadDataset::CardinalityInternal(
    tensorflow::data::CardinalityOptions) const {
  std::lock_guard lock(view_mu_);
  // An error has no way out of here; iteration raises it.
  view_.root->Refresh().IgnoreError();
  const Extent extent = view_.root->extent();
  if (!extent.complete || view_.by_rows) return kUnknownCardinality;
  const int64_t count = Times(extent.count, view_.shares);
  if (count >= kEndless) return kInfiniteCardinality;
  const tstring& start = input(kStart).scalar<tstring>()();
  if (start.empty()) return count;
  const auto state = ViewState::Parse(start);
  auto view = NewView();
  if (!state.ok() || !view.ok() ||
      !RestoreView(*state, RestorePolicy::kChanges, &*view).ok()) {
    return kUnknownCardinality;
  }
  Cursor cursor(&*view, row_size_);
  cursor.Seek(state->epoch, state->position);
  return cursor.Left();
}

absl::Status ReadDataset::MakeSplitProviders(
    std::vector<std::unique_ptr<SplitProvider>>* providers) const {
  TFSNAP_ASSIGN(View view, NewView());
  providers->push_back(std::make_unique<Splits>(std::move(view)));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Chunk*>> ReadDataset::ListChunks() const {
  std::lock_guard lock(view_mu_);
  const absl::Status status = view_.root->Refresh();
  if (absl::IsDataLoss(status)) return status;
  return view_.lists[0]->chunks();
}

namespace {

REGISTER_KERNEL_BUILDER(
    Name("TfsnapReadDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<ReadDataset>);
REGISTER_KERNEL_BUILDER(Name("TfsnapRead").Device(tensorflow::DEVICE_CPU),
                        DatasetKernel<ReadDataset>);

}  // namespace
}  // namespace tfsnap
