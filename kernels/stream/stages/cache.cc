// "cache KEY": stock's `cache` in memory.
//
// Every pass goes through the stages before it, in the order of the first pass.
// That costs little, since values and verdicts are remembered, and it lets a
// restore go to any element while the cache is still empty.
#include "kernels/stream/numbered_stage.h"
#include "kernels/stream/step_state.h"

namespace tfsnap {
namespace {

class Cache : public NumberedStage {
 public:
  explicit Cache(Arguments& arguments)
      : NumberedStage(arguments.context(), arguments.Input()),
        state_(StepState::Of(arguments.Word())) {
    context_.reads_all = false;
  }

  void Start() override {
    input().ForEach([](Stage& stage) { stage.Rewind(); });
    NumberedStage::Start();
  }

  absl::StatusOr<Table> Compute(Refs refs, const Request& request) override {
    std::vector<Ref> missing;
    std::vector<int64_t> numbers;
    std::unique_lock lock(state_->mu);
    auto& values = state_->values;
    for (const Ref& ref : refs) {
      if (ref.index < values.size() && values[ref.index]) continue;
      missing.push_back(ref.As<Ref>());
      numbers.push_back(ref.index);
    }
    if (!missing.empty()) {
      lock.unlock();
      TFSNAP_ASSIGN(const Table table,
                    Owned(input().Compute(missing, Request::All(columns()))));
      lock.lock();
      for (size_t i = 0; i < numbers.size(); ++i) {
        if (numbers[i] >= values.size()) values.resize(numbers[i] + 1);
        if (!values[numbers[i]])
          values[numbers[i]] = std::make_shared<Cells>(ElementOf(table, i));
      }
    }
    std::vector<const Cells*> elements;
    for (const Ref& ref : refs) {
      if (ref.index >= values.size() || !values[ref.index]) {
        return FailedPrecondition(
            "Another iterator was restored to another order of this cache. "
            "Make a new iterator.");
      }
      elements.push_back(values[ref.index].get());
    }
    return TableOf(elements, request.wanted);
  }

  std::string Describe() const override { return "cache"; }
  void Restore(BookmarkReader* in) override {
    NumberedStage::Restore(in);
    if (!context_.seeds_changed) return;
    std::lock_guard lock(state_->mu);
    state_->values.clear();
    state_->verdicts.clear();
  }

 private:
  // The cache outlives the reads in which cells may lie.
  static absl::StatusOr<Table> Owned(absl::StatusOr<Table> table) {
    TFSNAP_TRY(table.status());
    for (Values& column : *table) {
      if (auto stacked = column.Stack(0); stacked.ok()) {
        column = Values(*std::move(stacked));
        continue;
      }
      Cells cells;
      for (const Cell& cell : column.cells()) {
        TFSNAP_ASSIGN(Tensor tensor, cell.AsTensor());
        cells.emplace_back(std::move(tensor));
      }
      column = Values(std::move(cells));
    }
    return table;
  }

  const std::shared_ptr<StepState> state_;
};

TFSNAP_STAGE("cache", Cache);

}  // namespace
}  // namespace tfsnap
