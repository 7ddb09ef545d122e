// "collate COLLATION" makes batches of an input that gives groups of rows.
// "batch COLLATION SIZE DROP_REMAINDER FIXED LAST ROW_BYTES SURE_ROWS" forms
// those groups too.
//
// In stock, an error costs the rows before it in its batch, and the next batch
// starts after it. But stock fuses a batch with a parallel map before it, and
// then an error costs its whole batch. FIXED asks for that.
//
// LAST says that nothing after it looks at where batches end. A restore may
// then go to any example, and SIZE may differ from that of the run before.
//
// ROW_BYTES is the least that a row takes, and SURE_ROWS how many the first
// batch is known to have. They serve to refuse a batch that cannot fit.
#include "core/fetch/batch_limit.h"
#include "core/stream/collation.h"

namespace tfsnap {
namespace {

class Collate : public Stage {
 public:
  explicit Collate(Arguments& arguments, bool forms_groups = false)
      : Stage(arguments.context(), arguments.Input()),
        collation_(arguments, input()) {
    arguments.Check(forms_groups || input().gives() == Gives::kRowGroups);
  }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    return collation_.Compute(refs, request);
  }
  Key KeyOf(const Ref& ref) const override {
    return KeyOfAll(ref.As<RowGroup>().rows);
  }
  ViewStage* Stored() override { return nullptr; }
  Gives gives() const override { return Gives::kRowGroups; }
  // It takes no group early. One that a bookmark has would be a single row,
  // since those are what its input restores.
  void Restore(BookmarkReader* in) override {
    if (input().has_returned()) in->Fail();
  }

  void SaveRef(const Ref& ref, BookmarkWriter* out) const override {
    collation_.SaveRef(ref, out);
  }
  Ref RestoreRef(BookmarkReader* in) override {
    return collation_.RestoreRef(in);
  }

 private:
  const Collation collation_;
};

class BatchStage : public Collate {
 public:
  explicit BatchStage(Arguments& arguments)
      : Collate(arguments, /*forms_groups=*/true),
        size_(arguments.Int(1)),
        drops_(arguments.Flag()),
        fixed_(arguments.Flag()),
        is_last_(arguments.Flag()),
        most_rows_(MemoryLimit() / (kBytesOfRow + arguments.Int(0, kEndless))),
        cannot_fit_(static_cast<size_t>(arguments.Int(0)) > most_rows_) {}

  void StartPass() override {
    rows_.clear();
    lost_ = 0;
    Stage::StartPass();
  }

  Outcome Choose(Ref* ref) override {
    if (cannot_fit_) {
      context_.error = TooLarge();
      return Outcome::kFailed;
    }
    const size_t size = is_last_ && context_.to_replay > 0
                            ? std::min(size_, context_.to_replay)
                            : size_;
    rows_.reserve(std::min<size_t>(size, 1 << 12));
    Outcome outcome = Outcome::kElement;
    while (rows_.size() + lost_ < size && outcome != Outcome::kEnd) {
      if (rows_.size() >= most_rows_) return Lose(TooLarge());
      outcome = input().Next(ref);
      if (outcome == Outcome::kNotYet || outcome == Outcome::kFailed)
        return outcome;
      if (outcome == Outcome::kElement) rows_.push_back(std::move(*ref));
      if (outcome == Outcome::kLost && lost_++ == 0)
        first_error_ = context_.error;
      if (outcome == Outcome::kLost && !fixed_) break;
    }
    if (lost_) return Lose(first_error_);
    if (outcome == Outcome::kEnd && drops_) rows_.clear();
    if (rows_.empty()) return Outcome::kEnd;
    *ref = RowGroup::Of(std::exchange(rows_, {}));
    return Outcome::kElement;
  }

  void Describe(ChoosingSteps* out) const override {
    out->Add(is_last_ ? "batches" : absl::StrCat("batch ", size_, " ", drops_));
  }
  void FreeBuffers() override { rows_.clear(); }
  int64_t buffered() const override { return rows_.size(); }
  void Save(BookmarkWriter* out) const override {
    SaveRefs(rows_, out);
    out->Put(lost_);
  }
  void Restore(BookmarkReader* in) override {
    RestoreRefs(in, &rows_);
    lost_ = in->Get();
    first_error_ = InvalidArgument(
        "A row of this batch failed before the iterator's state was taken.");
  }

 private:
  // About what a row takes on its way into a batch, beside its values.
  static constexpr int64_t kBytesOfRow = 512;

  Outcome Lose(absl::Status error) {
    rows_.clear();
    lost_ = 0;
    return context_.Fail(std::move(error));
  }

  absl::Status TooLarge() const {
    return InvalidArgument("A batch of more than ", most_rows_,
                           " rows would take more than half of the memory that "
                           "this process can have. Use a "
                           "smaller batch size, or batch before `repeat`.");
  }

  const int64_t size_;
  const bool drops_, fixed_, is_last_;
  const size_t most_rows_;
  const bool cannot_fit_;
  std::vector<Ref> rows_;
  size_t lost_ = 0;  // Of this batch's rows.
  absl::Status first_error_;
};

TFSNAP_STAGE("collate", Collate);
TFSNAP_STAGE("batch", BatchStage);

}  // namespace
}  // namespace tfsnap
