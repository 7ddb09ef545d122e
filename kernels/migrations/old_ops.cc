// The dataset ops that only the graphs and checkpoints of versions 1 and 2
// need.
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/common/unary_dataset.h"
#include "kernels/datasets/plan_dataset.h"
#include "kernels/datasets/read_dataset.h"
#include "kernels/migrations/old_state.h"
#include "kernels/migrations/old_words.h"
#include "tensorflow/core/platform/random.h"

namespace tfsnap {

std::string InNewWords(const std::string& stage) {
  std::vector<std::string> words = absl::StrSplit(stage, ' ');
  const auto is = [&](std::initializer_list<const char*> names) {
    return absl::c_linear_search(names, words[0]);
  };
  // These named their cache, and took their keys as a column.
  if (is({"map", "filter", "buckets", "unbatch", "pack", "token_batches"}) &&
      words.size() > 3) {
    words.erase(words.begin() + 2, words.begin() + 4);
    const size_t function = is({"filter", "buckets"}) ? 2
                            : is({"map"})             ? 4
                                                      : words.size();
    if (function < words.size())
      words.insert(words.begin() + function, {"-1", "0"});
  }
  // These had a list of tensors for a batch of no rows.
  if (is({"collate"})) words.pop_back();
  if (is({"batch"}) && words.size() > 7) words.erase(words.end() - 7);
  if (is({"keys"})) words.push_back("1");
  return absl::StrJoin(words, " ");
}

namespace {

// A plan as an earlier release would have compiled it, which reads its states.
class OldPlanDataset : public PlanDataset {
 public:
  using PlanDataset::PlanDataset;

 private:
  absl::StatusOr<IteratorState> ReadState(IteratorContext* ctx,
                                          std::string_view text,
                                          RestorePolicy policy) const override {
    return ReadAnyState(ctx, program_, text, policy);
  }
};

// TfsnapStreamDataset, whose stages it translates.
class OldStreamDataset : public ProgramDataset {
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

  explicit OldStreamDataset(OpKernelContext* ctx)
      : ProgramDataset(ctx, kTensors) {}

  absl::Status Init(OpKernelContext* ctx) {
    TFSNAP_ASSIGN(export_, DatasetIn(input(kStock)));
    other_forms_ = {export_};
    TFSNAP_ASSIGN(const std::string epochs,
                  ScalarString(input(kEpochKey), "epochs"));
    epochs_ = StepState::Of(epochs);
    TFSNAP_ASSIGN(start_, ScalarString(input(kStart), "start"));
    TFSNAP_TRY(AddFunctions(ctx));
    AddTensors();
    for (const std::string& stage : Strings(input(kStages)))
      TFSNAP_TRY(Add(stage));
    Program& program = *program_;
    const auto& hosts = attr("hosts").list().i();
    const size_t end = program.arrays.size(),
                 columns = program.columns - attr("gives_keys").b();
    if (hosts.size() == 3 && hosts[2] > 1) {
      program.stages.push_back(absl::StrCat(
          "share ", absl::StrJoin(hosts, " "), " ", attr("shares_rows").b(),
          " ", TensorNumbers(end - columns, end), " 0"));
    }
    if (attr("gives_keys").b()) program.stages.push_back("view_keys 0");
    program.has_looks = attr("steady").b();
    program.ahead = attr("looks_ahead").b() ? -1 : 0;
    program.in_order = attr("in_order").b();
    program.repeatable = attr("repeatable").b();
    program.among_hosts = !hosts.empty();
    batch_size_ = std::abs(attr("batch_size").i());
    drop_remainder_ = attr("batch_size").i() < 0;
    return absl::OkStatus();
  }

  absl::Status CheckExternalState() const override {
    return attr("keyed").b() ? absl::OkStatus() : export_->CheckExternalState();
  }
  int64_t CardinalityInternal(
      tensorflow::data::CardinalityOptions options) const override {
    return export_->Cardinality(options);
  }

 private:
  absl::StatusOr<IteratorState> ReadState(IteratorContext* ctx,
                                          std::string_view text,
                                          RestorePolicy policy) const override {
    return ReadAnyState(ctx, program_, text, policy);
  }

  // `passes` is 0 before a cache.
  size_t AddSlot(std::shared_ptr<StepState> step, const std::string& passes) {
    const size_t slot = program_->slots.size();
    program_->slots.push_back(
        {std::move(step), absl::StrCat(slot), passes == "0" ? 0 : -1});
    return slot;
  }

  absl::Status Add(const std::string& stage) {
    std::vector<std::string> words = absl::StrSplit(stage, ' ');
    words.resize(std::max<size_t>(words.size(), 8));
    const std::string& name = words[0];
    std::vector<std::string>& stages = program_->stages;
    if (name == "items" || name == "elements" || name == "batches") {
      size_t view;
      if (!absl::SimpleAtoi(words[1], &view) || !program_->views.count(view))
        return InvalidArgument("The stream's stages do not fit together.");
      if (name == "batches")
        opened_ = *ReadDataset::In(AsTensor(program_->arrays[view]));
      first_slots_.push_back(program_->slots.size());
      stages.push_back(absl::StrCat(name == "items" ? name : "elements", " ",
                                    view, " ", name == "batches", " ",
                                    AddSlot(epochs_, words[2]), " 0"));
    } else if (name == "collate" && opened_) {
      const auto empty =
          std::find_if(words.begin() + 1, words.end(),
                       [](const auto& word) { return word != "stack"; });
      stages.push_back(absl::StrCat(
          "restack ", absl::StrJoin(words.begin() + 1, empty, " ")));
      const std::string tensors =
          absl::StrJoin(empty, std::find(empty, words.end(), ""), " ");
      const std::string share =
          std::exchange(opened_, nullptr)->old().ShareStage(tensors);
      if (!share.empty()) stages.push_back(share);
    } else if (name == "shuffle") {
      const size_t slot = AddSlot(StepState::Of(words[1]), words[2]);
      std::vector<int64_t>& seeds = program_->slots[slot].seeds = {0, 0};
      if (!absl::SimpleAtoi(words[5], &seeds[0]) ||
          !absl::SimpleAtoi(words[6], &seeds[1]) || !(seeds[0] | seeds[1]))
        seeds[0] = tensorflow::random::New64();
      stages.push_back(absl::StrCat("shuffle ", slot, " ", words[3], " ",
                                    words[4], " ", words[7]));
    } else if (name == "cache" && !first_slots_.empty()) {
      stages.push_back(absl::StrCat("cache ",
                                    AddSlot(StepState::Of(words[1]), "0"), " ",
                                    first_slots_.back()));
    } else {
      size_t sources = 1;
      if (name == "mix" || name == "mixes")
        std::ignore = absl::SimpleAtoi(words[name == "mix" ? 2 : 3], &sources);
      for (; sources > 1 && first_slots_.size() > 1; --sources)
        first_slots_.pop_back();
      stages.push_back(InNewWords(stage));
    }
    return absl::OkStatus();
  }

  std::shared_ptr<StepState> epochs_;
  const ReadDataset* opened_ = nullptr;  // Until its batches are stacked again.
  std::vector<size_t> first_slots_;      // Of each tree of stages so far.
};

// TfsnapEpochEndDataset counted epochs, as each run now does. What is left of
// it is its name in the keys of checkpoints.
class EpochEnd : public UnaryIterator<EpochEnd> {
 public:
  static constexpr int kSingleInputs = 2;
  using UnaryIterator::UnaryIterator;

  static std::optional<int64_t> Count(const UnaryDataset<EpochEnd>&) {
    return std::nullopt;
  }
  static absl::Status Check(const UnaryDataset<EpochEnd>&) {
    return absl::OkStatus();
  }

 protected:
  absl::Status GetNextInternal(IteratorContext* ctx, std::vector<Tensor>* out,
                               bool* end) override {
    return input_->GetNext(ctx, out, end);
  }
};

REGISTER_KERNEL_BUILDER(
    Name("TfsnapOldPlanDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<OldPlanDataset>);
REGISTER_KERNEL_BUILDER(
    Name("TfsnapStreamDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<OldStreamDataset>);
REGISTER_KERNEL_BUILDER(
    Name("TfsnapEpochEndDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<UnaryDataset<EpochEnd>>);

}  // namespace
}  // namespace tfsnap
