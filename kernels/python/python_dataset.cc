// The dataset behind `from_sequence` and `from_files`. It takes the numbers of
// portions, and yields what helpers compute from them.
#include <unistd.h>

#include "absl/strings/str_split.h"
#include "core/helpers/portion_reader.h"
#include "kernels/common/unary_dataset.h"
#include "kernels/write/save_notes.h"

namespace tfsnap {
namespace {

struct Permission {
  std::mutex mu;
  std::vector<std::string> command;
  std::string token;
  bool for_anybody = false;
};

Permission& ThePermission() {
  static auto* permission = new Permission;
  return *permission;
}

// The command for helpers, if this process has made the dataset with that
// token, or has been told to run anybody's Python.
absl::StatusOr<std::vector<std::string>> AllowedCommand(
    const std::string& token) {
  Permission& permission = ThePermission();
  std::lock_guard lock(permission.mu);
  if (!permission.command.empty() &&
      (permission.for_anybody || token == permission.token)) {
    return permission.command;
  }
  return absl::PermissionDeniedError(
      "The pipeline has a Python function from another process, which this "
      "one may not run. Start each worker with `tfsnap worker --allow_python`, "
      "or use LocalCluster(allow_python=True).");
}

class PythonIterator
    : public WithoutCheckpoint<PythonIterator, UnaryIterator<PythonIterator>> {
 public:
  enum Input { kPortions, kInputs, kJob };
  static constexpr int kSingleInputs = kJob;
  static constexpr char kNoCheckpoint[] =
      "An iterator over from_sequence or from_files has no checkpoint. Save "
      "the dataset with distributed_save, and iterate over `load`.";
  using WithoutCheckpoint::WithoutCheckpoint;

  static absl::Status Check(const UnaryDataset<PythonIterator>& dataset) {
    if (dataset.list_input().empty() ||
        dataset.input(kJob).dtype() != tensorflow::DT_UINT8 ||
        dataset.upstream().output_dtypes() !=
            DataTypeVector{tensorflow::DT_INT64}) {
      return InvalidArgument("The Python dataset's inputs are malformed.");
    }
    return absl::OkStatus();
  }
  static std::optional<int64_t> Count(const SerializableDataset& dataset) {
    return dataset.attr("cardinality").i();
  }

  absl::Status Initialize(IteratorContext* ctx) override {
    const auto& d = *dataset();
    PortionReader::Options options;
    TFSNAP_ASSIGN(options.program.command, AllowedCommand(d.attr("token").s()));
    options.program.job = AsArray(d.input(kJob));
    for (size_t i = 0; i < d.output_dtypes().size(); ++i) {
      options.layout.push_back({AsDType(d.output_dtypes()[i]),
                                std::max(d.output_shapes()[i].dims(), 0)});
    }
    notes_ = tsl::core::GetNewRef(SaveNotes::Of(ctx));
    options.seed = d.attr("seed").i();
    // Each further pass draws other random numbers.
    options.salt = notes_ && notes_->is_cut ? 0 : d.CountIterator();
    options.most_processes = d.attr("num_processes").i();
    reader_.emplace(std::move(options), notes_.get());
    return UnaryIterator::Initialize(ctx);
  }

 protected:
  absl::Status GetNextInternal(IteratorContext* ctx, std::vector<Tensor>* out,
                               bool* end) override {
    const auto next_portion = [&]() -> absl::StatusOr<std::optional<int64_t>> {
      std::vector<Tensor> portion;
      bool has_ended;
      TFSNAP_TRY(input_->GetNext(ctx, &portion, &has_ended));
      if (has_ended) return std::nullopt;
      return portion[0].flat<int64_t>()(0);
    };
    std::lock_guard lock(mu_);
    Arrays element;
    TFSNAP_TRY(reader_->Next(
        next_portion, CancelledBy(ctx->cancellation_manager()), &element, end));
    AppendTensors(element, out);
    return absl::OkStatus();
  }

 private:
  std::mutex mu_;
  tsl::core::RefCountPtr<SaveNotes> notes_;
  std::optional<PortionReader> reader_;
};

REGISTER_KERNEL_BUILDER(
    Name("TfsnapPythonDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<UnaryDataset<PythonIterator>>);

}  // namespace
}  // namespace tfsnap

// `command` has a word on each line.
extern "C" void tfsnap_allow_python(const char* command, const char* token,
                                    bool for_anybody) {
  tfsnap::Permission& permission = tfsnap::ThePermission();
  std::lock_guard lock(permission.mu);
  permission.command = absl::StrSplit(command, '\n');
  permission.token = token;
  permission.for_anybody |= for_anybody;
}
