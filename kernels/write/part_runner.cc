#include "kernels/write/part_runner.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "kernels/format/random.h"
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

}  // namespace

PartRunner::PartRunner(const Pipeline* pipeline,
                       const IteratorContext::Params& params)
    : pipeline_(pipeline), params_(params) {
  // Parts are the parallelism, so a part's ops stay on the part's thread.
  if (!pipeline->source.empty()) {
    params_.runner = [](std::function<void()> run) { run(); };
  }
}

absl::StatusOr<Feeds> PartRunner::FeedsWatchingFiles(GraphInstance* instance) {
  Feeds feeds = pipeline_->feeds;
  if (pipeline_->files.empty() || pipeline_->files == pipeline_->source) {
    return feeds;
  }
  TFSNAP_ASSIGN(Tensor files, instance->Build(pipeline_->files, feeds));
  const auto start = [this, files](auto* ctx) -> absl::StatusOr<Pull> {
    TFSNAP_ASSIGN(std::shared_ptr<IteratorBase> names, Iterate(files, ctx));
    return [this, names](auto* ctx, std::vector<Tensor>* name, bool* end) {
      TFSNAP_TRY(names->GetNext(ctx, name, end));
      std::lock_guard lock(file_mu_);
      if (!*end) last_file_ = (*name)[0].scalar<tstring>()();
      return absl::OkStatus();
    };
  };
  TFSNAP_ASSIGN(Tensor dataset,
                MakeCallbackDataset(files, /*same_cardinality=*/true, start));
  feeds.emplace_back(pipeline_->files, dataset);
  return feeds;
}

absl::Status PartRunner::OpenSource() {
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

absl::Status PartRunner::OpenOutput(int64_t part) {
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

absl::Status PartRunner::Seek(int64_t position) {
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
    TFSNAP_TRY(skips_freely
                   ? source_iterator_->Skip(
                         source_ctx_.get(),
                         std::min<int64_t>(position - position_, 1 << 30),
                         &source_ended_, &skipped)
                   : source_iterator_->GetNext(source_ctx_.get(), &element,
                                               &source_ended_));
    position_ += skipped;
  }
  return absl::OkStatus();
}

absl::Status PartRunner::NextInRange(std::vector<Tensor>* element, bool* end) {
  if (indexed_ && position_ >= indexed_size_) source_ended_ = true;
  // Cancelling ends the range, because `ignore_errors` would swallow an error.
  *end = source_ended_ || position_ >= range_end_ || Cancelled();
  if (*end) return absl::OkStatus();
  if (indexed_) {
    TFSNAP_TRY(indexed_->Get(tensorflow::data::AnyContext(source_ctx_.get()),
                             position_, element));
  } else {
    TFSNAP_TRY(source_iterator_->GetNext(source_ctx_.get(), element, end));
    source_ended_ = *end;
    if (*end) return absl::OkStatus();
  }
  ++position_;
  if (pipeline_->files == pipeline_->source) {
    last_file_ = (*element)[0].scalar<tstring>()();
  }
  return absl::OkStatus();
}

absl::Status PartRunner::CheckFolder() const {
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

absl::Status PartRunner::Run(const Task& task, Attempt* attempt) {
  TFSNAP_TRY(CheckFolder());
  if (!pipeline_->source.empty()) {
    range_end_ = task.end;
    TFSNAP_TRY(Explain(Seek(task.begin)));
  }
  if (!output_instance_ || pipeline_->reseed || pipeline_->source.empty()) {
    TFSNAP_TRY(OpenOutput(task.part));
  }
  TFSNAP_ASSIGN(auto iterator, Iterate(output_, output_ctx_.get()));
  std::vector<Tensor> element;
  for (bool end = false;; element.clear()) {
    const absl::Status status =
        iterator->GetNext(output_ctx_.get(), &element, &end);
    TFSNAP_TRY(CheckFolder());  // First, since it may be the cause of an error.
    TFSNAP_TRY(Explain(status));
    if (Cancelled()) return absl::CancelledError("The writer has stopped.");
    if (end) return attempt->Finish(source_ended_);
    TFSNAP_TRY(attempt->Add(element));
  }
}

absl::Status PartRunner::Explain(const absl::Status& error) {
  if (error.ok()) return error;
  std::string message(error.message());
  std::lock_guard lock(file_mu_);
  if (!last_file_.empty()) {
    absl::StrAppend(&message, "\nThe input last taken was \"",
                    absl::Utf8SafeCEscape(last_file_.substr(0, 1024)), "\".");
  } else if (position_ > 0) {
    absl::StrAppend(&message, "\nThe source element last taken was number ",
                    position_ - 1, ".");
  }
  return absl::Status(error.code(), message);
}

}  // namespace tfsnap
