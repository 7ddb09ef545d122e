// "items READER PASSES_PER_EPOCH": the items of a view, one by one.
#include <algorithm>
#include <deque>

#include "kernels/stream/pass_counter.h"
#include "kernels/stream/source.h"

namespace tfsnap {
namespace {

// Reads are planned in the view's order, as the reader of a plain view would.
// A row then keeps its read in memory for as long as it waits in a buffer.
class ViewItems : public Source {
 public:
  explicit ViewItems(Arguments& arguments)
      : Source(arguments, /*opens_batches=*/false),
        passes_(arguments, reader_ ? reader_->epochs() : EpochCounterFor("")) {}

  void Start() override { MoveTo(passes_.Take(), 0); }
  void Rewind() override { passes_.Rewind(); }

  bool Ready() override {
    const Extent extent = view_.root->extent();
    return !runs_.empty() || planned_ < extent.count || extent.complete;
  }

  Got Next(Ref* ref) override {
    if (runs_.empty()) {
      if (context_.OutOfTime()) return Got::kNotYet;
      if (!Ready()) {
        context_.starved = this;
        return Got::kNotYet;
      }
      if (planned_ >= view_.root->extent().count) return Got::kEnd;
    }
    if (runs_.empty() ||
        (next_ == runs_.front()->first && loader().ReadsWait())) {
      const absl::Status status = FromReading(PlanAhead());
      if (runs_.empty()) {
        if (!MayPass(status)) next_ = ++planned_;
        return context_.Fail(status);
      }
    }
    *ref = RefTo(runs_.front(), next_ - runs_.front()->first);
    if (++next_ == runs_.front()->first + runs_.front()->count)
      runs_.pop_front();
    return Got::kElement;
  }

  std::string Describe() const override { return view_.order_steps; }
  void Save(BookmarkWriter* out) const override {
    passes_.Save(out);
    out->Put(pass_);
    out->Put(next_);
  }
  void Restore(BookmarkReader* in) override {
    passes_.Restore(in);
    const int64_t pass = in->GetBelow(2 * kEndless);
    MoveTo(pass, in->GetBelow(kEndless));
  }

  // A row of an earlier pass is rare, so the usual row spends one bit on that.
  void SaveRef(const Ref& ref, BookmarkWriter* out) const override {
    const Run& run = ref.As<Run>();
    out->PutNear(this, (run.first + ref.index) << 1 | (run.pass != pass_));
    if (run.pass != pass_) out->PutNear(&pass_, run.pass);
  }
  Ref RestoreRef(BookmarkReader* in) override {
    const int64_t word = in->GetNear(this);
    auto run = std::make_shared<Run>();
    run->pass = word & 1 ? in->GetNear(&pass_) : pass_;
    run->first = word >> 1;
    if (run->first < 0 || run->first >= view_.root->extent().count) in->Fail();
    restored_.push_back(run);
    Ref ref{run};
    if (rows_are_batches_ && in->ok() && PlanWhole(run.get()).ok())
      ref = RefTo(run, 0);
    return ref;
  }

  // In the view's order, so that neighbours share their reads again.
  absl::Status FinishRestore() override {
    auto restored = std::exchange(restored_, {});
    std::sort(
        restored.begin(), restored.end(), [](const auto& a, const auto& b) {
          return std::tie(a->pass, a->first) < std::tie(b->pass, b->first);
        });
    for (const std::shared_ptr<Run>& run : restored) {
      if (run->count == 0) TFSNAP_TRY(PlanWhole(run.get()));
      run->whole = rows_are_batches_ || packed_;
      Hold(run.get());
    }
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kMostRows = 4096;
  static constexpr int64_t kBytesAtOnce = 1 << 20,
                           kBytesAheadOfSlowReads = 32 << 20;

  Ref RefTo(const std::shared_ptr<Run>& run, int64_t index) const {
    int64_t examples = 1;
    for (const int64_t size : run->planned.batch) examples *= size;
    return {run, index, examples};
  }

  void MoveTo(int64_t pass, int64_t item) {
    pass_ = pass;
    next_ = planned_ = item;
    runs_.clear();
  }

  // Past a quarter of the memory, rows stop keeping their reads.
  void Hold(Run* run) {
    run->unheld = !run->whole && *held_bytes_ > most_held_bytes_;
    if (run->unheld) return;
    run->held_bytes = held_bytes_;
    *held_bytes_ += run->bytes;
  }

  absl::Status PlanWhole(Run* run) {
    std::vector<PlannedElement> planned;
    cursor_->SeekItems(run->pass, run->first, kEndless);
    TFSNAP_TRY(cursor_->Next(&planned, &run->bytes));
    run->planned = std::move(planned.at(0));
    run->count = 1;
    run->whole = true;
    return absl::OkStatus();
  }

  void Add(std::shared_ptr<Run> run) {
    Hold(run.get());
    if (context_.reads_all && !run->unheld && loader().ReadsWait() &&
        !context_.to_replay) {
      loader().LoadAhead(run->planned.by_read);
    }
    item_bytes_ = std::max<int64_t>(run->bytes / run->count, 1);
    planned_ += run->count;
    runs_.push_back(std::move(run));
  }

  absl::Status PlanRows(int64_t count) {
    ItemRanges ranges;
    TFSNAP_TRY(view_.root->Map(pass_, planned_, count, &ranges));
    std::vector<RowsInRead> by_read;
    for (const ItemRange& range : ranges) {
      int64_t bytes = 0;
      by_read.clear();
      TFSNAP_TRY(cursor_->reads().Plan(range, &by_read, &bytes));
      for (RowsInRead& rows : by_read) {
        auto run = std::make_shared<Run>();
        run->pass = pass_;
        run->first = planned_;
        run->count = rows.count;
        run->bytes = bytes / range.count * rows.count;
        run->planned.by_read.push_back(std::move(rows));
        Add(std::move(run));
      }
    }
    return absl::OkStatus();
  }

  // Where reads have to wait, it stays ahead by as much as has been taken.
  absl::Status PlanAhead() {
    const int64_t bytes =
        loader().ReadsWait() ? kBytesAheadOfSlowReads : kBytesAtOnce;
    const int64_t most = loader().ReadsWait() ? kEndless : kMostRows;
    const int64_t ahead =
        std::clamp<int64_t>(bytes / item_bytes_, 1, std::min(most, taken_ + 1));
    const int64_t end = std::min(next_ + ahead, view_.root->extent().count);
    if (!runs_.empty() && end - planned_ <= ahead / 2) return absl::OkStatus();
    taken_ += end - planned_;
    if (!rows_are_batches_ && !packed_) return PlanRows(end - planned_);
    while (planned_ < end) {
      auto run = std::make_shared<Run>();
      run->pass = pass_;
      run->first = planned_;
      TFSNAP_TRY(PlanWhole(run.get()));
      Add(std::move(run));
    }
    return absl::OkStatus();
  }

  PassCounter passes_;
  int64_t pass_ = 0;
  int64_t next_ = 0, planned_ = 0;  // The items between are in runs_.
  std::deque<std::shared_ptr<Run>> runs_;
  std::vector<std::shared_ptr<Run>> restored_;
  int64_t taken_ = 0, item_bytes_ = 1;

  const int64_t most_held_bytes_ = MemoryLimit() / 2;
  const std::shared_ptr<std::atomic<int64_t>> held_bytes_ =
      std::make_shared<std::atomic<int64_t>>(0);
};

TFSNAP_STAGE("items", ViewItems);

}  // namespace
}  // namespace tfsnap
