// Runs the user's pipeline over one part's range of source elements.
#ifndef TFSNAP_KERNELS_WRITE_GRAPH_RUNNER_H_
#define TFSNAP_KERNELS_WRITE_GRAPH_RUNNER_H_

#include <memory>
#include <string>

#include "core/write/writer.h"
#include "kernels/common/graph_instance.h"
#include "kernels/write/save_notes.h"

namespace tfsnap {

// A pipeline as the planner leaves it. The strings name nodes of the graph.
struct Pipeline {
  tensorflow::GraphDef graph;
  Feeds feeds;
  std::string output;
  std::string source;   // Where it is cut; empty if it runs as one part.
  std::string files;    // The list of files that it reads, if any, for errors.
  std::string folder;   // The working folder that it needs, if it needs one.
  bool reseed = false;  // Whether its functions have random ops.
  bool has_helpers = false;      // Whether they run Python after the cut.
  bool compares_values = false;  // As for Attempt::Add.
  int64_t max_errors = 0;
  // If set, so many source elements make one batch, and are run by themselves.
  // An input that is left out then shortens its own batch, and moves no other.
  int64_t group = 0;
};

// It keeps the source's iterator from part to part, so a source that cannot
// seek is read once as long as the parts ascend.
class GraphPartRunner : public PartRunner {
 public:
  GraphPartRunner(const Pipeline* pipeline,
                  const IteratorContext::Params& params);

  absl::Status Run(const Task& task, Attempt* attempt) override;
  bool IsHostUnfit() const override { return !CheckFolder().ok(); }

  // As Run, an element at a time. `attempt` may be null.
  absl::Status Start(const Task& task, Attempt* attempt);
  absl::Status Next(std::vector<Tensor>* element, bool* end);
  SaveNotes& notes() { return *notes_; }

  // Fails if the pipeline needs another working folder than this process has.
  absl::Status CheckFolder() const;

 private:
  absl::Status OpenSource();
  absl::Status OpenOutput(int64_t part);
  absl::StatusOr<Feeds> FeedsWatchingFiles(GraphInstance* instance);
  absl::Status Seek(int64_t position, Attempt* attempt);
  absl::Status NextInRange(std::vector<Tensor>* element, bool* end);
  absl::Status StartGroup();
  // The tensors of a `from_tensor_slices` that is the whole pipeline, or none.
  std::vector<Arrays> ColumnsInMemory() const;

  bool Cancelled() const { return params_.cancellation_manager->IsCancelled(); }

  const Pipeline* const pipeline_;
  IteratorContext::Params params_;

  tensorflow::ResourceMgr resources_{kSaveContainer};
  SaveNotes* const notes_ = SaveNotes::CreateIn(&resources_);
  const std::shared_ptr<const std::string> numbered_ =
      std::make_shared<std::string>("source element ");

  std::unique_ptr<GraphInstance> source_instance_;
  std::unique_ptr<IteratorContext> source_ctx_;
  Tensor source_;
  const DatasetBase* indexed_ =
      nullptr;  // The source, if it has random access.
  int64_t indexed_size_ = 0;
  std::unique_ptr<IteratorBase> source_iterator_;
  int64_t position_ = 0, range_end_ = 0, part_end_ = 0;
  bool source_ended_ = false;

  std::unique_ptr<GraphInstance> output_instance_;
  std::unique_ptr<IteratorContext> output_ctx_;
  Tensor output_;
  std::unique_ptr<IteratorBase> output_iterator_;
  EncodedElement encoded_;
};

class GraphPartRunners : public PartRunners {
 public:
  // `load` reads what the pipeline needs. It runs once, on one of the threads.
  GraphPartRunners(IteratorContext* ctx,
                   std::function<absl::StatusOr<Pipeline>()> load);

  absl::StatusOr<std::unique_ptr<PartRunner>> New() override;
  void Cancel() override { cancellation_.StartCancel(); }

 private:
  const std::function<absl::StatusOr<Pipeline>()> load_;
  tensorflow::CancellationManager cancellation_;
  IteratorContext::Params params_;
  std::once_flag load_once_;
  absl::StatusOr<Pipeline> pipeline_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_WRITE_GRAPH_RUNNER_H_
