#include "kernels/write/graph_runner.h"

#include <algorithm>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "core/order/random.h"
#include "core/write/rows_in_memory.h"
#include "kernels/write/callback_dataset.h"
#include "tensorflow/core/platform/host_info.h"

namespace tfsnap {
namespace {

// The planner has given each random op its own seeds; this adds the part.
void Reseed(int64_t part, tensorflow::GraphDef* graph) {
  for (auto& function : *graph->mutable_library()->mutable_function()) {
    for (auto& node : *function.mutable_node_def()) {
      const auto seed = node.mutable_attr()->find("seed2");
      if (seed == node.mutable_attr()->end()) continue;
      seed->second.set_i(Hash(seed->second.i(), part) >> 1 | 1);
    }
  }
}

absl::Status Stopped() {
  return absl::CancelledError("The writer has stopped.");
}

}  // namespace

GraphPartRunner::GraphPartRunner(const Pipeline* pipeline,
                                 const IteratorContext::Params& params)
    : pipeline_(pipeline), params_(params) {
  params_.resource_mgr = &resources_;
  notes_->is_cut = !pipeline->source.empty();
  notes_->max_errors = pipeline->max_errors;
  // Parts are the parallelism, so a part's ops stay on the part's thread.
  if (!pipeline->source.empty()) {
    params_.runner = [](std::function<void()> run) { run(); };
  }
}

absl::StatusOr<Feeds> GraphPartRunner::FeedsWatchingFiles(
    GraphInstance* instance) {
  Feeds feeds = pipeline_->feeds;
  if (pipeline_->files.empty() || pipeline_->files == pipeline_->source) {
    return feeds;
  }
  TFSNAP_ASSIGN(Tensor files, instance->Build(pipeline_->files, feeds));
  const auto start = [this, files](auto* ctx) -> absl::StatusOr<Pull> {
    TFSNAP_ASSIGN(std::shared_ptr<IteratorBase> names, Iterate(files, ctx));
    return [this, names](auto* ctx, std::vector<Tensor>* name, bool* end) {
      TFSNAP_TRY(names->GetNext(ctx, name, end));
      if (!*end) notes_->TookFile((*name)[0].scalar<tstring>()());
      return absl::OkStatus();
    };
  };
  TFSNAP_ASSIGN(Tensor dataset,
                MakeCallbackDataset(files, /*same_cardinality=*/true, start));
  feeds.emplace_back(pipeline_->files, dataset);
  return feeds;
}

absl::Status GraphPartRunner::OpenSource() {
  source_iterator_.reset();
  source_ = Tensor();
  position_ = 0;
  source_ended_ = false;
  // A new instance, since a second iterator over the old one would reshuffle.
  TFSNAP_ASSIGN(source_instance_,
                GraphInstance::Create(pipeline_->graph, params_.flr));
  source_ctx_ = source_instance_->NewContext(params_);
  TFSNAP_ASSIGN(Feeds feeds, FeedsWatchingFiles(source_instance_.get()));
  TFSNAP_ASSIGN(source_, source_instance_->Build(pipeline_->source, feeds));
  TFSNAP_ASSIGN(const DatasetBase* dataset, DatasetIn(source_));
  if (dataset->type_string() == "TensorSliceDataset" ||
      dataset->type_string() == "RangeDataset") {
    indexed_size_ =
        dataset->Cardinality(tensorflow::data::CardinalityOptions());
    if (indexed_size_ >= 0) indexed_ = dataset;
  }
  if (!indexed_) {
    TFSNAP_ASSIGN(source_iterator_, Iterate(source_, source_ctx_.get()));
  }
  return absl::OkStatus();
}

absl::Status GraphPartRunner::OpenOutput(int64_t part) {
  output_ = Tensor();
  tensorflow::GraphDef graph = pipeline_->graph;
  if (pipeline_->reseed) Reseed(part, &graph);
  TFSNAP_ASSIGN(output_instance_, GraphInstance::Create(graph, params_.flr));
  output_ctx_ = output_instance_->NewContext(params_);
  Feeds feeds = pipeline_->feeds;
  if (pipeline_->source.empty()) {
    TFSNAP_ASSIGN(feeds, FeedsWatchingFiles(output_instance_.get()));
  } else {
    const Pull pull = [this](auto*, std::vector<Tensor>* element, bool* end) {
      return NextInRange(element, end);
    };
    TFSNAP_ASSIGN(Tensor range,
                  MakeCallbackDataset(source_, /*same_cardinality=*/false,
                                      [pull](auto*) { return pull; }));
    feeds.emplace_back(pipeline_->source, range);
  }
  TFSNAP_ASSIGN(output_, output_instance_->Build(pipeline_->output, feeds));
  return absl::OkStatus();
}

absl::Status GraphPartRunner::Seek(int64_t position, Attempt* attempt) {
  if (!source_instance_ || (!indexed_ && position < position_)) {
    TFSNAP_TRY(OpenSource());
  }
  if (indexed_) {
    position_ = position;
    source_ended_ = false;
  }
  TFSNAP_ASSIGN(const DatasetBase* dataset, DatasetIn(source_));
  const bool skips_freely = dataset->type_string() == "TfsnapReadDataset";
  std::vector<Tensor> element;
  while (position_ < position && !source_ended_ && !Cancelled()) {
    int skipped = 1;
    element.clear();
    const absl::Status status =
        skips_freely ? source_iterator_->Skip(
                           source_ctx_.get(),
                           std::min<int64_t>(position - position_, 1 << 30),
                           &source_ended_, &skipped)
                     : source_iterator_->GetNext(source_ctx_.get(), &element,
                                                 &source_ended_);
    // An error takes a position, and the part that has it records it.
    if (!status.ok()) {
      TFSNAP_TRY(skips_freely ? status : notes_->Skip(status, position_));
      source_ended_ = false;
    }
    position_ += skipped;
    if (attempt) attempt->NoteWork();
  }
  return absl::OkStatus();
}

absl::Status GraphPartRunner::NextInRange(std::vector<Tensor>* element,
                                          bool* end) {
  if (indexed_ && position_ >= indexed_size_) source_ended_ = true;
  // Cancelling ends the range, because `ignore_errors` would swallow an error.
  *end = source_ended_ || position_ >= range_end_ || Cancelled();
  if (*end) return absl::OkStatus();
  if (pipeline_->files.empty()) notes_->Took(numbered_, position_);
  const absl::Status status =
      indexed_ ? indexed_->Get(tensorflow::data::AnyContext(source_ctx_.get()),
                               position_, element)
               : source_iterator_->GetNext(source_ctx_.get(), element, end);
  if (status.ok() && (source_ended_ = *end)) return status;
  ++position_;
  if (pipeline_->files == pipeline_->source) {
    status.ok() ? notes_->TookFile((*element)[0].scalar<tstring>()())
                : notes_->Took(numbered_, position_ - 1);
  }
  return status;
}

absl::Status GraphPartRunner::CheckFolder() const {
  if (pipeline_->folder.empty()) return absl::OkStatus();
  std::error_code deleted;
  const std::string current = std::filesystem::current_path(deleted);
  if (current == pipeline_->folder) return absl::OkStatus();
  return FailedPrecondition(
      "The save was started in the folder ", pipeline_->folder,
      ", and the process that runs it on ", tensorflow::port::Hostname(),
      " is in ", deleted ? "a deleted folder" : current,
      ". The pipeline has a step that tfsnap cannot see into, such as Python "
      "code, so a relative path in it could mean another file there. Do not "
      "change folders during this save, and start any workers in that folder.");
}

absl::Status GraphPartRunner::StartGroup() {
  const int64_t left = part_end_ - position_, group = pipeline_->group;
  range_end_ = position_ + (group > 0 ? std::min(group, left) : left);
  output_iterator_.reset();
  TFSNAP_ASSIGN(output_iterator_, Iterate(output_, output_ctx_.get()));
  return absl::OkStatus();
}

absl::Status GraphPartRunner::Start(const Task& task, Attempt* attempt) {
  output_iterator_.reset();
  TFSNAP_TRY(CheckFolder());
  if (!pipeline_->source.empty()) {
    part_end_ = task.end;
    notes_->Begin(nullptr);
    TFSNAP_TRY(notes_->Explain(Seek(task.begin, attempt)));
  }
  if (!output_instance_ || pipeline_->reseed || pipeline_->source.empty()) {
    TFSNAP_TRY(OpenOutput(task.part));
  }
  notes_->Begin(attempt);
  return StartGroup();
}

absl::Status GraphPartRunner::Next(std::vector<Tensor>* element, bool* end) {
  for (;;) {
    element->clear();
    const absl::Status status =
        output_iterator_->GetNext(output_ctx_.get(), element, end);
    TFSNAP_TRY(CheckFolder());  // First, since it may be the cause of an error.
    if (!status.ok() || *end) TFSNAP_TRY(notes_->failure());
    TFSNAP_TRY(notes_->Explain(status));
    if (Cancelled()) return Stopped();
    if (!*end || range_end_ == part_end_ || source_ended_) return status;
    TFSNAP_TRY(StartGroup());
  }
}

std::vector<Arrays> GraphPartRunner::ColumnsInMemory() const {
  if (!indexed_ || pipeline_->output != pipeline_->source ||
      pipeline_->group > 0)
    return {};
  const auto node =
      absl::c_find_if(pipeline_->graph.node(), [&](const auto& each) {
        return each.name() == pipeline_->source &&
               each.op() == "TensorSliceDataset";
      });
  if (node == pipeline_->graph.node().end()) return {};
  std::vector<Arrays> columns;
  for (const std::string& input : node->input()) {
    const auto feed = absl::c_find_if(pipeline_->feeds, [&](const auto& each) {
      return each.first == input;
    });
    if (feed == pipeline_->feeds.end()) return {};
    columns.push_back({ViewOf(feed->second)});
  }
  return columns;
}

absl::Status GraphPartRunner::Run(const Task& task, Attempt* attempt) {
  const absl::Cleanup stop = [this] {
    output_iterator_.reset();
    notes_->Begin(nullptr);
  };
  TFSNAP_TRY(Start(task, attempt));
  if (std::vector<Arrays> columns = ColumnsInMemory(); !columns.empty()) {
    RowsInMemory rows(std::move(columns));
    for (; position_ < std::min(part_end_, indexed_size_); ++position_) {
      if (Cancelled()) return Stopped();
      TFSNAP_TRY(rows.Encode(position_, &encoded_));
      TFSNAP_TRY(attempt->Add(encoded_, std::nullopt, false));
    }
  }
  std::vector<Tensor> element;
  for (bool end = false;;) {
    TFSNAP_TRY(Next(&element, &end));
    if (end) return attempt->Finish(source_ended_);
    std::optional<int64_t> input;
    if (pipeline_->has_helpers) input = notes_->input_number();
    encoded_.Clear();
    for (const Tensor& tensor : element)
      TFSNAP_TRY(encoded_.Add(ViewOf(tensor)));
    TFSNAP_TRY(attempt->Add(encoded_, input, pipeline_->compares_values));
  }
}

GraphPartRunners::GraphPartRunners(
    IteratorContext* ctx, std::function<absl::StatusOr<Pipeline>()> load)
    : load_(std::move(load)), params_(ctx) {
  params_.cancellation_manager = &cancellation_;
  params_.split_providers.clear();
  params_.model = nullptr;
  params_.symbolic_checkpoint = false;
}

absl::StatusOr<std::unique_ptr<PartRunner>> GraphPartRunners::New() {
  std::call_once(load_once_, [this] { pipeline_ = load_(); });
  TFSNAP_TRY(pipeline_.status());
  return std::make_unique<GraphPartRunner>(&*pipeline_, params_);
}

}  // namespace tfsnap
