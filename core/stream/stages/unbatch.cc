// "unbatch EXAMINING". An element's verdict is its number of rows.
#include "core/stream/divided_element.h"
#include "core/stream/examining_stage.h"

namespace tfsnap {
namespace {

class Unbatch : public ExaminingStage {
 public:
  explicit Unbatch(Arguments& arguments) : ExaminingStage(arguments) {}

  void StartPass() override {
    current_ = {};
    rows_ = 0;
    ExaminingStage::StartPass();
  }
  ViewStage* Stored() override { return nullptr; }
  Gives gives() const override { return Gives::kOther; }

  Outcome Choose(Ref* ref) override {
    while (current_.index == rows_) {
      Examined next;
      if (const Outcome outcome = NextExamined(&next);
          outcome != Outcome::kElement)
        return outcome;
      current_ = {std::make_shared<DividedElement>(std::move(next.ref),
                                                   std::move(next.values))};
      rows_ = next.verdict;
    }
    *ref = current_;
    ++current_.index;
    return Outcome::kElement;
  }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    std::vector<Arrays> cells(columns());
    const Arrays* whole = nullptr;
    for (size_t i = 0; i < refs.size(); ++i) {
      if (i == 0 || refs[i].origin != refs[i - 1].origin) {
        TFSNAP_ASSIGN(whole, refs[i].As<DividedElement>().Get(input()));
      }
      for (int c = 0; c < columns(); ++c) {
        const Array& cell = (*whole)[c];
        if (cell.shape.rank() == 0 || refs[i].index >= cell.shape[0]) {
          return FailedPrecondition(
              "An element has fewer rows than when `unbatch` first saw it. For "
              "a restore, the "
              "steps before `unbatch` must give the same shapes each time.");
        }
        if (request.wanted[c]) cells[c].push_back(cell.Row(refs[i].index));
      }
    }
    Table table;
    for (Arrays& column : cells) table.emplace_back(std::move(column));
    return table;
  }

  Key KeyOf(const Ref& ref) const override {
    return input().KeyOf(ref.As<DividedElement>().ref()).Within(ref.index);
  }

  void Describe(ChoosingSteps* out) const override { out->Add("unbatch"); }
  void Save(BookmarkWriter* out) const override {
    out->Put(rows_ - current_.index);
    if (current_.index < rows_) SaveRef(current_, out);
  }
  void Restore(BookmarkReader* in) override {
    const int64_t left = in->Get();
    current_ = left ? RestoreRef(in) : Ref();
    rows_ = current_.index + left;
  }
  void SaveRef(const Ref& ref, BookmarkWriter* out) const override {
    int64_t number;
    const bool is_new = out->Number(ref.origin.get(), &number);
    out->PutNear(this, number);
    if (is_new) input().SaveRef(ref.As<DividedElement>().ref(), out);
    out->Put(ref.index);
  }
  Ref RestoreRef(BookmarkReader* in) override {
    std::shared_ptr<void>& origin = in->Numbered(in->GetNear(this));
    if (!origin)
      origin = std::make_shared<DividedElement>(input().RestoreRef(in));
    return {origin, static_cast<int64_t>(in->GetBelow(uint64_t{1} << 62))};
  }

 private:
  absl::Status Examine(Block block, Refs refs) override {
    TFSNAP_ASSIGN(const Table table,
                  input().Compute(refs, Request::All(columns())));
    for (size_t i = 0; i < block.size(); ++i) {
      Examined& each = *block[i];
      each.values = ElementOf(table, i);
      for (const Array& cell : each.values) {
        if (cell.shape.rank() == 0) {
          each.error = InvalidArgument(
              "Input element must have a non-scalar value in each component.");
        } else if (each.verdict >= 0 && each.verdict != cell.shape[0]) {
          each.error = InvalidArgument(
              "Input element must have the same batch size in each component. "
              "Outcome sizes ",
              each.verdict, " and ", cell.shape[0], ".");
        } else {
          each.verdict = cell.shape[0];
        }
      }
    }
    return absl::OkStatus();
  }

  Ref current_;  // The next row of the element that is being divided.
  int64_t rows_ = 0;
};

TFSNAP_STAGE("unbatch", Unbatch);

}  // namespace
}  // namespace tfsnap
