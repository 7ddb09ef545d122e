// The writer as a dataset of receipts. Under the tf.data service its splits are
// the tasks; in a plain iterator it does all the tasks itself.
#include <algorithm>

#include "core/base/buffer_pool.h"
#include "core/base/files.h"
#include "core/base/host_limits.h"
#include "core/base/process_bound.h"
#include "kernels/common/dataset_support.h"
#include "kernels/write/graph_runner.h"
#include "tensorflow/core/platform/random.h"

namespace tfsnap {
namespace {

constexpr int kTaskFields = sizeof(Task) / sizeof(int64_t);
constexpr absl::Duration kSampleTime = absl::Milliseconds(500);  // For a task.

uint64_t ProcessId() {
  static const uint64_t id = tensorflow::random::New64();
  return id;
}

// Reads a large tensor that the caller has put in the staging folder, so that
// it need not pass through the dispatcher.
absl::StatusOr<Tensor> ReadSpilled(const tensorflow::NodeDef& node,
                                   const std::string& path) {
  TensorShape shape;
  tensorflow::DataType dtype;
  TFSNAP_TRY(tensorflow::GetNodeAttr(node, "shape", &shape));
  TFSNAP_TRY(tensorflow::GetNodeAttr(node, "dtype", &dtype));
  TFSNAP_ASSIGN(int64_t size, FileSize(path));
  if (!tensorflow::DataTypeCanUseMemcpy(dtype) ||
      size / tensorflow::DataTypeSize(dtype) != shape.num_elements()) {
    return DataLoss(path, " has the wrong size. Resume the save.");
  }
  Tensor tensor(dtype, shape);
  if (!tensor.IsInitialized()) {
    return absl::ResourceExhaustedError(absl::StrCat("No memory for ", path));
  }
  PreferHugePages(tensor.data(), tensor.TotalBytes());
  TFSNAP_ASSIGN(ReadAt read, OpenForReading(path));
  TFSNAP_ASSIGN(size_t got, read(0, tensor.TotalBytes(),
                                 static_cast<char*>(tensor.data())));
  if (got != tensor.TotalBytes()) return DataLoss(path, " is cut short.");
  return tensor;
}

class WriteDataset : public SerializableDataset {
 public:
  enum Input { kGraph, kStaging, kJob, kTasks, kNodes, kThreads, kCaptured };

  explicit WriteDataset(OpKernelContext* ctx)
      : SerializableDataset(ctx, kCaptured) {}

  absl::Status Init(OpKernelContext*) {
    TFSNAP_TRY(ScalarString(input(kGraph), "graph").status());
    TFSNAP_ASSIGN(staging_, ScalarString(input(kStaging), "staging"));
    TFSNAP_ASSIGN(compression_, ParseCompression(attr("compression").s()));
    if (input(kJob).dims() != 0 || input(kTasks).dims() != 2 ||
        input(kTasks).dim_size(1) != kTaskFields ||
        input(kNodes).shape() != TensorShape({3}) ||
        input(kThreads).shape() != TensorShape({2})) {
      return InvalidArgument("An input of the writer has the wrong shape.");
    }
    return absl::OkStatus();
  }

  absl::Status MakeSplitProviders(
      std::vector<std::unique_ptr<SplitProvider>>* providers) const override {
    providers->push_back(std::make_unique<TaskSplits>(job(), tasks()));
    return absl::OkStatus();
  }

 protected:
  std::unique_ptr<IteratorBase> MakeIteratorInternal(
      const std::string& prefix) const override {
    if (attr("sample").i() > 0) {
      return std::make_unique<SampleIterator>(
          SampleIterator::Params{this, prefix + "::TfsnapSample"});
    }
    return std::make_unique<Iterator>(
        Iterator::Params{this, prefix + "::TfsnapWrite"});
  }

 private:
  // A split names its job: a restarted dispatcher reuses iteration ids, and
  // would hand a new job's splits to a writer left from an old one.
  class TaskSplits : public CountingSplitProvider {
   public:
    TaskSplits(int64_t job, int64_t tasks) : job_(job), tasks_(tasks) {}

   protected:
    absl::Status SplitAt(int64_t n, int64_t, Tensor* split,
                         bool* end) override {
      *end = n >= tasks_;
      *split = Int64Vector({job_, n});
      return absl::OkStatus();
    }

   private:
    const int64_t job_, tasks_;
  };

  class WithoutCheckpoint
      : public tensorflow::data::DatasetIterator<WriteDataset> {
   public:
    using DatasetIterator::DatasetIterator;

   protected:
    absl::Status SaveInternal(SerializationContext*,
                              IteratorStateWriter*) override {
      return absl::UnimplementedError("A save resumes from its own log.");
    }
    absl::Status RestoreInternal(IteratorContext*,
                                 IteratorStateReader*) override {
      return absl::UnimplementedError("A save resumes from its own log.");
    }
  };

  // Writes nothing. It goes through the tasks twice, and yields the first
  // elements of each. Before those go the count of the tasks so far, and
  // whether the task is left unfinished after this element.
  class SampleIterator : public WithoutCheckpoint {
   public:
    using WithoutCheckpoint::WithoutCheckpoint;

    absl::Status Initialize(IteratorContext* ctx) override {
      TFSNAP_ASSIGN(pipeline_, dataset()->LoadPipeline());
      IteratorContext::Params params(ctx);
      params.model = nullptr;
      runner_.emplace(&pipeline_, params);
      runner_->notes().is_sample = true;
      return absl::OkStatus();
    }

   protected:
    absl::Status GetNextInternal(IteratorContext*, std::vector<Tensor>* out,
                                 bool* end) override {
      const WriteDataset& d = *dataset();
      for (; !(*end = done_ == 2 * d.tasks()); ++done_, taken_ = 0) {
        if (taken_ == 0) {
          runner_->notes().salt = int64_t{done_ >= d.tasks()} << 32;
          TFSNAP_TRY(runner_->Start(d.task(done_ % d.tasks()), nullptr));
        } else if (is_last_) {
          continue;
        }
        TFSNAP_TRY(runner_->Next(out, end));
        if (*end) continue;
        if (taken_++ == 0) until_ = timing::Now() + kSampleTime;
        is_last_ = taken_ == d.attr("sample").i() || timing::Now() > until_;
        out->insert(out->begin(), {Tensor(done_), Tensor(is_last_)});
        break;
      }
      return absl::OkStatus();
    }

   private:
    Pipeline pipeline_;
    std::optional<GraphPartRunner> runner_;
    int64_t done_ = 0, taken_ = 0;
    bool is_last_ = false;
    absl::Time until_;
  };

  class Iterator : public WithoutCheckpoint {
   public:
    using WithoutCheckpoint::WithoutCheckpoint;

   protected:
    absl::Status GetNextInternal(IteratorContext* ctx, std::vector<Tensor>* out,
                                 bool* end) override {
      std::lock_guard lock(mu_);
      if (!writer_) Start(ctx);
      TFSNAP_ASSIGN(auto receipts,
                    writer_->Collect([this] { return NextTask(); }));
      *end = !receipts;
      if (*end) return absl::OkStatus();
      Tensor& encoded = out->emplace_back(
          tensorflow::DT_STRING,
          TensorShape({static_cast<int64_t>(receipts->size())}));
      for (size_t i = 0; i < receipts->size(); ++i) {
        encoded.flat<tstring>()(i) =
            (*receipts)[i].Encode(dataset()->job(), ProcessId());
      }
      return absl::OkStatus();
    }

   private:
    void Start(IteratorContext* ctx) {
      const WriteDataset* d = dataset();
      splits_ = ctx->split_providers().empty()
                    ? std::make_shared<TaskSplits>(d->job(), d->tasks())
                    : ctx->split_providers()[0];
      const auto bounds = d->input(kThreads).flat<int64_t>();
      const int threads = std::min<int64_t>(
          std::max<int64_t>(UsableCores(), bounds(0)), bounds(1));
      writer_.emplace(Writer::Options{d->staging_, d->compression_, threads,
                                      !ctx->split_providers().empty()},
                      std::make_unique<GraphPartRunners>(
                          ctx, [d] { return d->LoadPipeline(); }));
    }

    absl::StatusOr<std::optional<Task>> NextTask() {
      Tensor split;
      bool end;
      TFSNAP_TRY(splits_->GetNext(&split, &end));
      if (end || split.dtype() != tensorflow::DT_INT64 ||
          split.NumElements() != 2 ||
          split.flat<int64_t>()(0) != dataset()->job()) {
        return std::nullopt;
      }
      return dataset()->task(split.flat<int64_t>()(1));
    }

    std::mutex mu_;
    std::shared_ptr<SplitProvider> splits_;
    ProcessBound<Writer> writer_;
  };

  int64_t job() const { return input(kJob).scalar<int64_t>()(); }
  int64_t tasks() const { return input(kTasks).dim_size(0); }
  Task task(int64_t n) const {
    return Load<Task>(input(kTasks).tensor_data().data() + n * sizeof(Task));
  }

  absl::StatusOr<Pipeline> LoadPipeline() const {
    Pipeline pipeline;
    const tstring& graph = input(kGraph).scalar<tstring>()();
    if (!pipeline.graph.ParseFromArray(graph.data(), graph.size())) {
      return InvalidArgument("The pipeline's graph does not parse.");
    }
    const std::vector<std::string> nodes = Strings(input(kNodes));
    pipeline.output = nodes[0];
    pipeline.source = nodes[1];
    pipeline.files = nodes[2];
    pipeline.reseed = attr("reseed").b();
    pipeline.folder = attr("folder").s();
    pipeline.compares_values = attr("compares_values").b();
    pipeline.max_errors = attr("max_errors").i();
    pipeline.group = attr("group").i();
    const std::vector<Tensor> captured = list_input();
    size_t next = 0;
    for (const auto& node : pipeline.graph.node()) {
      pipeline.has_helpers |=
          node.op() == "TfsnapPythonDataset" && !pipeline.source.empty();
      std::string file;
      if (tensorflow::TryGetNodeAttr(node, "_spilled", &file)) {
        TFSNAP_ASSIGN(Tensor tensor, ReadSpilled(node, staging_ + "/" + file));
        pipeline.feeds.emplace_back(node.name(), tensor);
      } else if (node.op() == "Placeholder" && next < captured.size()) {
        pipeline.feeds.emplace_back(node.name(), captured[next++]);
      }
    }
    return pipeline;
  }

  std::string staging_;
  Compression compression_;
};

REGISTER_KERNEL_BUILDER(
    Name("TfsnapWriteDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<WriteDataset>);

}  // namespace
}  // namespace tfsnap
