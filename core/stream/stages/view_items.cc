// "items VIEW": the items of a view, one by one, for later stages to choose
// from.
#include <algorithm>
#include <deque>

#include "core/base/store_limits.h"
#include "core/stream/view_stage.h"

namespace tfsnap {
namespace {

// Reads are planned in the view's order, as the reader of a plain view would.
// A row then keeps its read in memory for as long as it waits in a buffer.
class ViewItems : public ViewStage {
 public:
  explicit ViewItems(Arguments& arguments) : ViewStage(arguments) {}

  void Seek(Pass pass, int64_t item) override {
    for (auto old = earlier_.begin(); old != earlier_.end();)
      old = old->second.expired() ? earlier_.erase(old) : std::next(old);
    if (pass_ && !pass_->shifted.empty()) earlier_[pass_->number] = pass_;
    Enter(std::make_shared<Pass>(std::move(pass)));
    next_ = planned_ = item;
    groups_.clear();
  }

  bool Ready() override {
    const Extent extent = view_.root->extent();
    return !groups_.empty() || planned_ < extent.count || extent.complete;
  }

  Outcome Choose(Ref* ref) override {
    if (groups_.empty()) {
      if (context_.OutOfTime()) return Outcome::kNotYet;
      if (!Ready()) {
        context_.starved = this;
        return Outcome::kNotYet;
      }
      if (planned_ >= view_.root->extent().count) {
        if (!context_.needed) return Outcome::kNotYet;
        CountToEnd();
        return Outcome::kEnd;
      }
    }
    if (!CountPasses(next_, context_.needed)) return Outcome::kNotYet;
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
    return Outcome::kElement;
  }

  void Settle() override {
    view_.root->Settle(pass_->number, next_);
    Seek(*pass_, next_);
  }

  void Save(BookmarkWriter* out) const override {
    out->Put(next_);
    std::vector<std::shared_ptr<const Pass>> passes;
    for (const auto& [number, earlier] : earlier_) {
      if (auto pass = earlier.lock()) passes.push_back(std::move(pass));
    }
    passes.push_back(pass_);
    out->Put(passes.size());
    for (const auto& pass : passes) {
      out->Put(pass->number);
      out->Put(pass->shifted.size());
      for (const auto [step, shift] : pass->shifted)
        out->Put(step), out->Put(shift);
    }
  }
  void Restore(BookmarkReader* in) override {
    const int64_t item = in->GetBelow(kEndless);
    Pass pass;
    for (size_t n = in->GetCount(); n > 0 && in->ok(); --n) {
      pass = {static_cast<int64_t>(in->GetBelow(kEndless))};
      for (size_t steps = in->GetCount(); steps > 0; --steps) {
        const int step = in->GetBelow(INT32_MAX);
        pass.shifted[step] = in->Get();
      }
      earlier_[pass.number] = restored_passes_[pass.number] =
          std::make_shared<Pass>(pass);
    }
    earlier_.erase(pass.number);
    context_.passes.SetNext(slot(), pass.number + 1);
    Seek(std::move(pass), item);
  }

  // A row of an earlier pass is rare, so the usual row spends one bit on that.
  void SaveRef(const Ref& ref, BookmarkWriter* out) const override {
    const ItemGroup& items = ref.As<ItemGroup>();
    const bool is_earlier = items.pass->number != pass_->number;
    out->PutNear(this, (items.first + ref.index) << 1 | is_earlier);
    if (is_earlier) out->PutNear(&pass_, items.pass->number);
  }
  Ref RestoreRef(BookmarkReader* in) override {
    const int64_t word = in->GetNear(this);
    const auto items = NewGroup(word >> 1);
    if (word & 1) {
      const int64_t number = in->GetNear(&pass_);
      auto& pass = restored_passes_[number];
      items->pass = pass = pass ? pass : std::make_shared<Pass>(Pass{number});
    }
    if (items->pass->number < 0 || items->first < 0 ||
        items->first >= view_.root->extent().count)
      in->Fail();
    restored_.push_back(items);
    // A batch's ref has its number of rows.
    if (view_.batch_levels && in->ok() && !PlanWhole(items.get()).ok())
      items->count = 0;
    return RefTo(items);
  }

  // In the view's order, so that neighbours share their reads again.
  absl::Status FinishRestore() override {
    auto restored = std::exchange(restored_, {});
    std::sort(restored.begin(), restored.end(),
              [](const auto& a, const auto& b) {
                return std::tie(a->pass->number, a->first) <
                       std::tie(b->pass->number, b->first);
              });
    for (const std::shared_ptr<ItemGroup>& items : restored) {
      if (items->count == 0) TFSNAP_TRY(PlanWhole(items.get()));
      items->whole = PlansWholeItems();
      items->range = items->planned.ranges[0];
      Hold(items.get());
    }
    restored_passes_.clear();
    if (next_ > 0) CountPasses(next_ - 1, /*may_begin=*/true);
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kMostRows = 4096;
  static constexpr int64_t kBytesAtOnce = 1 << 20,
                           kBytesAheadOfSlowReads = 32 << 20;

  bool PlansWholeItems() const {
    return view_.batch_levels || composes_rows_ || view_.zips;
  }

  std::shared_ptr<ItemGroup> NewGroup(int64_t first) {
    auto items = std::make_shared<ItemGroup>();
    items->stage = this;
    items->pass = pass_;
    items->first = first;
    return items;
  }

  // Past a quarter of the memory, rows stop keeping their reads.
  void Hold(ItemGroup* items) {
    items->unheld = !items->whole && *held_bytes_ > most_held_bytes_;
    if (items->unheld) return;
    items->held_bytes = held_bytes_;
    *held_bytes_ += items->bytes;
  }

  absl::Status PlanWhole(ItemGroup* items) {
    const std::shared_ptr<const Pass> current = pass_;
    if (items->pass != current) Enter(items->pass);
    cursor_->SeekItems(items->pass->number, items->first, kEndless);
    const absl::Status status = PlanItem(items, /*with_reads=*/true);
    if (items->pass != current) Enter(current);
    return status;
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
    TFSNAP_TRY(view_.root->Map(pass_->number, planned_, count, &ranges));
    std::vector<RowsInRead> by_read;
    for (ItemRange range : ranges) {
      int64_t bytes = 0;
      by_read.clear();
      TFSNAP_TRY(cursor_->reads().Plan(range, &by_read, &bytes));
      for (RowsInRead& rows : by_read) {
        auto items = NewGroup(planned_);
        items->range = range;
        items->count = rows.count;
        range.first += rows.count;
        items->bytes = bytes / range.count * rows.count;
        items->planned.by_read.push_back(std::move(rows));
        Add(std::move(items));
      }
    }
    return absl::OkStatus();
  }

  // Where reads have to wait, it stays ahead by as much as has been taken.
  absl::Status PlanAhead() {
    const int64_t bytes = loader().remote()      ? bytes_ahead_of_store_
                          : loader().ReadsWait() ? kBytesAheadOfSlowReads
                                                 : kBytesAtOnce;
    const int64_t most = loader().ReadsWait() ? kEndless : kMostRows;
    const int64_t ahead =
        std::clamp<int64_t>(bytes / item_bytes_, 1, std::min(most, taken_ + 1));
    const int64_t end = std::min(next_ + ahead, view_.root->extent().count);
    if (!groups_.empty() && end - planned_ <= ahead / 2)
      return absl::OkStatus();
    taken_ += end - planned_;
    if (!PlansWholeItems()) return PlanRows(end - planned_);
    while (planned_ < end) {
      auto items = NewGroup(planned_);
      TFSNAP_TRY(PlanWhole(items.get()));
      Add(std::move(items));
    }
    return absl::OkStatus();
  }

  // The shifted passes whose rows may still be in a buffer.
  std::map<int64_t, std::weak_ptr<const Pass>> earlier_;
  std::map<int64_t, std::shared_ptr<const Pass>> restored_passes_;
  int64_t next_ = 0, planned_ = 0;  // The items between are in groups_.
  std::deque<std::shared_ptr<ItemGroup>> groups_;
  std::vector<std::shared_ptr<ItemGroup>> restored_;
  int64_t taken_ = 0, item_bytes_ = 1;

  const int64_t bytes_ahead_of_store_ = BytesAheadOfStore();
  const int64_t most_held_bytes_ = MemoryLimit() / 2;
  const std::shared_ptr<std::atomic<int64_t>> held_bytes_ =
      std::make_shared<std::atomic<int64_t>>(0);
};

TFSNAP_STAGE("items", ViewItems);

}  // namespace
}  // namespace tfsnap
