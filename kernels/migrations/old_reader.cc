#include "kernels/migrations/old_reader.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/migrations/old_state.h"

namespace tfsnap {
namespace {

// "old_rows FIRST TAKEN TOTAL": the rows of some shares of a view's batches,
// each behind its share's size << 32 | its place. A share with no rows sends a
// row of another, which says that the size is 0.
class OldRows : public Stage {
 public:
  explicit OldRows(Arguments& arguments)
      : Stage(arguments.context(), arguments.Input()),
        first_(arguments.Int(0, INT32_MAX)),
        taken_(arguments.Int(1, INT32_MAX)),
        total_(arguments.Int(first_ + taken_)) {
    arguments.Check(input().gives() == Gives::kViewBatches);
    context_.divides_view = true;
  }

  int columns() const override { return input().columns() + 1; }
  bool chooses() const override { return false; }
  Gives gives() const override { return Gives::kOther; }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    std::vector<Ref> rows;
    Arrays places;
    for (const Ref& ref : refs) {
      rows.push_back({ref.origin});
      places.push_back(Int64Scalar(ref.index));
    }
    TFSNAP_ASSIGN(Table table,
                  input().Compute(rows, Request::All(input().columns())));
    table.insert(table.begin(), Values(std::move(places)));
    return table;
  }
  void DropParts() override { rows_.clear(); }

 private:
  Outcome Choose(Ref* ref) override {
    if (rows_.empty()) {
      if (const Outcome outcome = input().Next(ref);
          outcome != Outcome::kElement)
        return outcome;
      if (const absl::Status status = Divide(ref->As<ViewStage::ItemGroup>());
          !status.ok()) {
        rows_.clear();
        return context_.Fail(status);
      }
      rows_.back().examples = ref->examples;
    }
    *ref = std::move(rows_.front());
    rows_.pop_front();
    return Outcome::kElement;
  }

  absl::Status Divide(const ViewStage::ItemGroup& batch) {
    std::vector<int> lanes;
    for (const ItemRange& row : batch.planned.ranges)
      lanes.push_back(total_ > 1 ? row.lane : 0);
    const std::vector<int> order = RowsByLane(lanes);
    for (int64_t share = first_; share < first_ + taken_; ++share) {
      const int64_t start = ShareStart(share, order.size(), total_);
      const int64_t size = ShareStart(share + 1, order.size(), total_) - start;
      for (int64_t row = 0; row < std::max<int64_t>(size, 1); ++row) {
        TFSNAP_ASSIGN(
            const Ref one,
            batch.stage->PartOf(batch, {order[size ? start + row : 0]}));
        rows_.push_back({one.origin, size << 32 | row, 0});
      }
    }
    return absl::OkStatus();
  }

  const int64_t first_, taken_, total_;
  std::deque<Ref> rows_;
};

TFSNAP_STAGE("old_rows", OldRows);

}  // namespace

std::string TensorNumbers(size_t first, size_t end) {
  std::string words = absl::StrCat(end - std::min(first, end));
  for (size_t i = first; i < end; ++i) absl::StrAppend(&words, " ", i);
  return words;
}

OldReader::OldReader(const std::string& epochs, ViewSource* source)
    : epochs_(absl::StrSplit(epochs, ' ')) {
  std::vector<std::string> steps;
  for (std::string_view step : source->steps) {
    if (step == "rows") {
      rows_ = true;
    } else if (absl::ConsumePrefix(&step, "hosts ")) {
      hosts_ = absl::StrSplit(step, ' ');
      hosts_.resize(3);
      if (hosts_[2] != "1") steps.push_back("final");
    } else {
      steps.emplace_back(step);
    }
  }
  source->steps = std::move(steps);
  if (rows_ && !source->columns.empty())
    source->columns.erase(source->columns.begin());
  for (ColumnSpec& column : source->columns) {
    if (!rows_ && !hosts_.empty()) column.shape = column.shape.Unbatched();
    if (rows_ || !hosts_.empty()) column.shape = column.shape.Batched();
  }
}

std::string OldReader::ShareStage(const std::string& empty) const {
  if (hosts_.empty() || hosts_[2] == "1") return "";
  return absl::StrCat("share ", absl::StrJoin(hosts_, " "), " 1 ", empty, " 1");
}

void OldReader::AddStages(size_t tables, Program* program) const {
  const std::string share =
      ShareStage(TensorNumbers(tables, program->arrays.size()));
  if (rows_) {
    program->stages = {
        "elements 0 1 0 0",
        "old_rows " + (hosts_.empty() ? "0 1 1" : absl::StrJoin(hosts_, " "))};
  } else if (!share.empty()) {
    program->stages.push_back(share);
  }
}

absl::StatusOr<IteratorState> OldReader::ReadState(
    tensorflow::data::IteratorContext* ctx,
    std::shared_ptr<const GraphProgram> program, std::string_view text,
    RestorePolicy policy) const {
  TFSNAP_ASSIGN(IteratorState state, ReadAnyState(ctx, program, text, policy));
  if (rows_) state.hosts = "";
  for (size_t i = 1; i + 3 < epochs_.size(); i += 4) {
    int64_t passes, least;
    if (!absl::SimpleAtoi(epochs_[i + 2], &passes) ||
        !absl::SimpleAtoi(epochs_[i + 3], &least))
      break;
    const std::shared_ptr<StepState> step = StepState::Of(epochs_[i]);
    std::lock_guard lock(step->mu);
    int64_t& next = step->counts[epochs_[i + 1]].next;
    next = std::max(next, Times(std::max(state.epoch + 1, least), passes));
  }
  return state;
}

}  // namespace tfsnap
