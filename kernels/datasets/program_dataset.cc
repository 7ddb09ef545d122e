#include "kernels/datasets/program_dataset.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/base/process_bound.h"
#include "kernels/datasets/batch_size_mark.h"
#include "kernels/datasets/read_dataset.h"

namespace tfsnap {

class ProgramDataset::Iterator
    : public tensorflow::data::DatasetIterator<ProgramDataset> {
 public:
  using DatasetIterator::DatasetIterator;

  bool SymbolicCheckpointCompatible() const override { return true; }

  absl::Status Initialize(IteratorContext* ctx) override {
    const ProgramDataset& d = *dataset();
    in_save_ = IsInSave(ctx);
    if (!ctx->split_providers().empty()) {
      if (d.export_) return HandOver(ctx, *d.export_);
      splits_ = ctx->split_providers()[0];
    }
    if (ctx->is_restoring()) return absl::OkStatus();
    return d.start_.empty() ? Start(ctx)
                            : GoOnFrom(ctx, d.start_, d.start_policy_);
  }

 protected:
  std::shared_ptr<tensorflow::data::model::Node> CreateNode(
      IteratorContext*,
      tensorflow::data::model::Node::Args args) const override {
    return tensorflow::data::model::MakeSourceNode(std::move(args));
  }

  absl::Status GetNextInternal(IteratorContext* ctx, std::vector<Tensor>* out,
                               bool* end) override {
    if (other_) return other_->GetNext(ctx, out, end);
    const InBackground background(in_save_);
    std::lock_guard lock(mu_);
    // An iterator that is made during a restore need not be restored itself.
    if (!run_) TFSNAP_TRY(Start(ctx));
    for (;;) {
      Arrays element;
      TFSNAP_TRY(
          run().Next(CancelledBy(ctx->cancellation_manager()), &element, end));
      AppendTensors(element, out);
      if (!*end || !splits_) return absl::OkStatus();
      Tensor split;
      TFSNAP_TRY(splits_->GetNext(&split, end));
      if (*end) return absl::OkStatus();
      if (split.dtype() != tensorflow::DT_INT64 || split.NumElements() != 3)
        return InvalidArgument("The reader was given another dataset's split.");
      const auto range = split.flat<int64_t>();
      run().SeekItems(range(0), range(1), range(2));
    }
  }

  absl::Status SkipInternal(IteratorContext* ctx, int count, bool* end,
                            int* skipped) override {
    if (other_ || splits_ || !run_)
      return DatasetIterator::SkipInternal(ctx, count, end, skipped);
    const InBackground background(in_save_);
    std::lock_guard lock(mu_);
    TFSNAP_ASSIGN(*skipped,
                  run().Skip(CancelledBy(ctx->cancellation_manager()), count));
    *end = *skipped < count;
    return absl::OkStatus();
  }

  absl::Status SaveInternal(SerializationContext* ctx,
                            IteratorStateWriter* writer) override {
    if (other_) return SaveInput(ctx, writer, other_);
    if (splits_) {
      return absl::UnimplementedError(
          "A tfsnap dataset that takes splits from a service has no "
          "checkpoint.");
    }
    std::lock_guard lock(mu_);
    if (!run_) return absl::OkStatus();
    // Stock's steps check their functions, and in a symbolic checkpoint do so
    // for the whole pipeline at once.
    if (!ctx->symbolic_checkpoint())
      TFSNAP_TRY(
          ctx->HandleCheckExternalStateStatus(dataset()->CheckExternalState()));
    TFSNAP_ASSIGN(IteratorState state, run().Save());
    if (!ctx->symbolic_checkpoint() && !dataset()->loop_)
      state.hosts = run().hosts();
    return writer->WriteScalar(prefix(), "state", state.Encode());
  }

  absl::Status RestoreInternal(IteratorContext* ctx,
                               IteratorStateReader* reader) override {
    std::lock_guard lock(mu_);
    const absl::Status missing =
        FailedPrecondition("The checkpoint has no state for ", prefix(),
                           ": it is from a pipeline with other steps. Build "
                           "the dataset as it was.");
    const auto says_nothing = [](const absl::Status& status) {
      return absl::IsNotFound(status) ||
             absl::StrContains(status.message(), "has no state for") ||
             absl::StrContains(status.message(), "needs a migration");
    };
    tstring text;
    absl::Status status = reader->ReadScalar(prefix(), "state", &text).ok()
                              ? GoOnFrom(ctx, text, dataset()->restore_policy_)
                              : missing;
    for (const DatasetBase* form : dataset()->other_forms_) {
      if (!absl::IsFailedPrecondition(status)) break;
      absl::Status of_form = HandOver(ctx, *form);
      if (of_form.ok()) of_form = RestoreInput(ctx, reader, other_);
      if (of_form.ok() || (says_nothing(status) && !says_nothing(of_form)))
        status = of_form;
    }
    return status;
  }

 private:
  Run& run() const { return **run_; }

  // The other has the keys in a checkpoint that it would have without this one.
  absl::Status HandOver(IteratorContext* ctx, const DatasetBase& other) {
    const std::string outer(absl::StripSuffix(prefix(), dataset()->name_));
    return other.MakeIterator(ctx, this, outer, &other_);
  }

  void Keep(std::shared_ptr<Run> run) {
    if (Loop* loop = dataset()->loop_.get()) {
      std::lock_guard lock(loop->mu);
      loop->run = run;
    }
    run_.emplace(std::move(run));
  }

  absl::Status Start(IteratorContext* ctx) {
    TFSNAP_ASSIGN(auto run, CreateRun(ctx, dataset()->program_));
    if (splits_ && !run->stream().sole_view())
      return absl::UnimplementedError(
          "This tfsnap dataset cannot take splits from a service.");
    run->Start();
    if (splits_) {
      for (SnapshotList* list : run->stream().sole_view()->view().lists)
        list->NeedFinalOrder();
      run->SeekItems(0, 0, 0);
    }
    Keep(std::move(run));
    return absl::OkStatus();
  }

  absl::Status GoOnFrom(IteratorContext* ctx, std::string_view text,
                        RestorePolicy policy) {
    TFSNAP_ASSIGN(const IteratorState state,
                  dataset()->ReadState(ctx, text, policy));
    TFSNAP_ASSIGN(auto run, CreateRun(ctx, dataset()->program_));
    if (!state.hosts.empty() && state.hosts != run->hosts() &&
        !dataset()->loop_) {
      return FailedPrecondition("The iterator's state has the share \"",
                                state.hosts, "\" where this dataset has \"",
                                run->hosts(),
                                "\", and a later step of stock's may hold rows "
                                "of that share. To change the hosts, have "
                                "only tfsnap's steps after `host_shard`.");
    }
    TFSNAP_TRY(run->Restore(state, policy));
    other_.reset();
    Keep(std::move(run));
    return absl::OkStatus();
  }

  std::unique_ptr<IteratorBase> other_;  // If another dataset has taken over.
  // A handler for Ctrl-C can run during a wait, and save this iterator.
  std::recursive_mutex mu_;
  ProcessBound<std::shared_ptr<Run>> run_;
  std::shared_ptr<SplitProvider> splits_;
  bool in_save_ = false;
};

absl::Status ProgramDataset::AddFunctions(OpKernelContext* ctx) {
  const auto& all = *ctx->function_library()->GetFunctionLibraryDefinition();
  for (const tensorflow::NameAttrList& function :
       attr("functions").list().func()) {
    TFSNAP_ASSIGN(auto reachable, all.ReachableDefinitions(function.name()));
    TFSNAP_TRY(program_->library.AddLibrary(reachable));
    program_->functions.push_back(function);
  }
  return absl::OkStatus();
}

void ProgramDataset::AddTensors(size_t first) {
  const std::vector<Tensor> all = list_input();
  program_->arrays =
      AsArrays({all.begin() + std::min(first, all.size()), all.end()});
  program_->columns = output_dtypes().size();
  for (size_t i = 0; i < program_->arrays.size(); ++i) {
    if (const auto view = ReadDataset::In(AsTensor(program_->arrays[i]));
        view.ok())
      program_->views[i] = (*view)->source();
  }
}

absl::StatusOr<DatasetBase*> ProgramDataset::DatasetIn(
    const Tensor& variant) const {
  DatasetBase* dataset;
  TFSNAP_TRY(tensorflow::data::GetDatasetFromVariantTensor(variant, &dataset));
  if (dataset->output_dtypes() == output_dtypes()) return dataset;
  return InvalidArgument("Two forms of a dataset give other types.");
}

absl::StatusOr<IteratorState> ProgramDataset::ReadState(IteratorContext*,
                                                        std::string_view text,
                                                        RestorePolicy) const {
  TFSNAP_ASSIGN(IteratorState state,
                IteratorState::Parse(IteratorState::FieldsOf(text)));

  if (state.part == 0 || !loop_) return state;
  return WithinBatch();
}

absl::Status ProgramDataset::InputDatasets(
    std::vector<const DatasetBase*>* all) const {
  if (export_) all->push_back(export_);
  return absl::OkStatus();
}

absl::Status ProgramDataset::CheckExternalState() const {
  if (unsaved_.empty()) return absl::OkStatus();
  return FailedPrecondition(unsaved_);
}

std::unique_ptr<IteratorBase> ProgramDataset::MakeIteratorInternal(
    const std::string& prefix) const {
  return std::make_unique<Iterator>(Iterator::Params{this, prefix + name_});
}

absl::Status ProgramDataset::AsGraphDefInternal(
    SerializationContext* ctx, DatasetGraphDefBuilder* graph,
    tensorflow::Node** output) const {
  for (const tensorflow::NameAttrList& function : program_->functions)
    TFSNAP_TRY(graph->AddFunction(ctx, function.name(), program_->library));
  TFSNAP_TRY(SerializableDataset::AsGraphDefInternal(ctx, graph, output));
  if (!ctx->is_graph_rewrite() || batch_size_ == 0) return absl::OkStatus();
  return AddBatchSizeMark(*this, batch_size_, drop_remainder_, graph, output);
}

}  // namespace tfsnap
