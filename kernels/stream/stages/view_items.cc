// "items READER PASSES_PER_EPOCH": the items of a view, one by one.
#include <algorithm>
#include <deque>

#include "kernels/stream/pass_counter.h"
#include "kernels/stream/view_stage.h"

namespace tfsnap {
namespace {

// Reads are planned in the view's order, as the reader of a plain view would.
// A row then keeps its read in memory for as long as it waits in a buffer.
class ViewItems : public ViewStage {
 public:
  explicit ViewItems(Arguments& arguments)
      : ViewStage(arguments, /*opens_batches=*/false),
        passes_(arguments, reader_ ? reader_->epochs() : EpochCounterFor("")) {}

  void Start() override { MoveTo(passes_.Take(), 0); }
  void Rewind() override { passes_.Rewind(); }

  bool Ready() override {
    const Extent extent = view_.root->extent();
    return !groups_.empty() || planned_ < extent.count || extent.complete;
  }

  Got Next(Ref* ref) override {
    if (groups_.empty()) {
      if (context_.OutOfTime()) return Got::kNotYet;
      if (!Ready()) {
        context_.starved = this;
        return Got::kNotYet;
      }
      if (planned_ >= view_.root->extent().count) return Got::kEnd;
    }
    if (groups_.empty() ||
        (next_ == groups_.front()->first && loader().ReadsWait())) {
      const absl::Status status = FromReading(PlanAhead());
      if (groups_.empty()) {
        if (!MayPass(status)) next_ = ++planned_;
        return context_.Fail(status);
      }
    }
    *ref = RefTo(groups_.front(), next_ - groups_.front()->first);
    if (++next_ == groups_.front()->first + groups_.front()->count)
      groups_.pop_front();
    return Got::kElement;
  }

  void Settle() override {
    view_.root->Settle(pass_, next_);
    MoveTo(pass_, next_);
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
    const ItemGroup& items = ref.As<ItemGroup>();
    out->PutNear(this, (items.first + ref.index) << 1 | (items.pass != pass_));
    if (items.pass != pass_) out->PutNear(&pass_, items.pass);
  }
  Ref RestoreRef(BookmarkReader* in) override {
    const int64_t word = in->GetNear(this);
    auto items = std::make_shared<ItemGroup>();
    items->pass = word & 1 ? in->GetNear(&pass_) : pass_;
    items->first = word >> 1;
    if (items->first < 0 || items->first >= view_.root->extent().count)
      in->Fail();
    restored_.push_back(items);
    Ref ref{items};
    if (rows_are_batches_ && in->ok() && PlanWhole(items.get()).ok())
      ref = RefTo(items, 0);
    return ref;
  }

  // In the view's order, so that neighbours share their reads again.
  absl::Status FinishRestore() override {
    auto restored = std::exchange(restored_, {});
    std::sort(
        restored.begin(), restored.end(), [](const auto& a, const auto& b) {
          return std::tie(a->pass, a->first) < std::tie(b->pass, b->first);
        });
    for (const std::shared_ptr<ItemGroup>& items : restored) {
      if (items->count == 0) TFSNAP_TRY(PlanWhole(items.get()));
      items->whole = PlansWholeItems();
      Hold(items.get());
    }
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kMostRows = 4096;
  static constexpr int64_t kBytesAtOnce = 1 << 20,
                           kBytesAheadOfSlowReads = 32 << 20;

  Ref RefTo(const std::shared_ptr<ItemGroup>& items, int64_t index) const {
    int64_t examples = 1;
    for (const int64_t size : items->planned.batch) examples *= size;
    return {items, index, examples};
  }

  bool PlansWholeItems() const {
    return rows_are_batches_ || packed_ || view_.zips;
  }

  void MoveTo(int64_t pass, int64_t item) {
    view_.BeginPass(pass);
    pass_ = pass;
    next_ = planned_ = item;
    groups_.clear();
  }

  // Past a quarter of the memory, rows stop keeping their reads.
  void Hold(ItemGroup* items) {
    items->unheld = !items->whole && *held_bytes_ > most_held_bytes_;
    if (items->unheld) return;
    items->held_bytes = held_bytes_;
    *held_bytes_ += items->bytes;
  }

  absl::Status PlanWhole(ItemGroup* items) {
    std::vector<PlannedElement> planned;
    cursor_->SeekItems(items->pass, items->first, kEndless);
    TFSNAP_TRY(cursor_->Next(&planned, &items->bytes));
    items->planned = std::move(planned.at(0));
    items->count = 1;
    items->whole = true;
    return absl::OkStatus();
  }

  void Add(std::shared_ptr<ItemGroup> items) {
    Hold(items.get());
    if (context_.reads_all && !items->unheld && loader().ReadsWait() &&
        !context_.to_replay) {
      loader().LoadAhead(items->planned.by_read);
    }
    item_bytes_ = std::max<int64_t>(items->bytes / items->count, 1);
    planned_ += items->count;
    groups_.push_back(std::move(items));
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
        auto items = std::make_shared<ItemGroup>();
        items->pass = pass_;
        items->first = planned_;
        items->count = rows.count;
        items->bytes = bytes / range.count * rows.count;
        items->planned.by_read.push_back(std::move(rows));
        Add(std::move(items));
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
    if (!groups_.empty() && end - planned_ <= ahead / 2)
      return absl::OkStatus();
    taken_ += end - planned_;
    if (!PlansWholeItems()) return PlanRows(end - planned_);
    while (planned_ < end) {
      auto items = std::make_shared<ItemGroup>();
      items->pass = pass_;
      items->first = planned_;
      TFSNAP_TRY(PlanWhole(items.get()));
      Add(std::move(items));
    }
    return absl::OkStatus();
  }

  PassCounter passes_;
  int64_t pass_ = 0;
  int64_t next_ = 0, planned_ = 0;  // The items between are in groups_.
  std::deque<std::shared_ptr<ItemGroup>> groups_;
  std::vector<std::shared_ptr<ItemGroup>> restored_;
  int64_t taken_ = 0, item_bytes_ = 1;

  const int64_t most_held_bytes_ = MemoryLimit() / 2;
  const std::shared_ptr<std::atomic<int64_t>> held_bytes_ =
      std::make_shared<std::atomic<int64_t>>(0);
};

TFSNAP_STAGE("items", ViewItems);

}  // namespace
}  // namespace tfsnap
