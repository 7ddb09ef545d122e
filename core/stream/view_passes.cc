// The part of ViewStage that numbers the passes of a view's steps.
//
// A view's formula gives each step a pass number for each position. A step's
// own number is that, moved so as to go on from the step's count.
#include "core/stream/view_stage.h"

namespace tfsnap {

void ViewStage::StartPass() {
  Passes& passes = context_.passes;
  const bool is_first = passes[slot_].next == passes[slot_].first;
  Pass pass{passes.Take(slot_)};
  view_.root->Reach(pass.number, 0, [&](Node& node, int64_t epoch, int64_t) {
    const auto slot = slots_.find(node.step);
    if (is_first || slot == slots_.end()) return;
    const int64_t shift =
        passes[slot->second].next - epoch - OffsetOf(node.step, {});
    if (shift) pass.shifted[node.step] = shift;
  });
  context_.wants_bookmark = true;
  Seek(std::move(pass), 0);
}

int64_t ViewStage::OffsetOf(int step, const Pass& pass) const {
  const auto slot = slots_.find(step);
  if (slot == slots_.end()) return 0;
  const auto base = bases_.find(step), shift = pass.shifted.find(step);
  return context_.passes[slot->second].first -
         (base == bases_.end() ? 0 : base->second) +
         (shift == pass.shifted.end() ? 0 : shift->second);
}

void ViewStage::Enter(std::shared_ptr<const Pass> pass) {
  Passes& passes = context_.passes;
  if (!pass_) {
    view_.root->Reach(passes[slot_].first, 0,
                      [&](Node& node, int64_t epoch, int64_t) {
                        const auto slot = slots_.find(node.step);
                        if (slot == slots_.end()) return;
                        bases_[node.step] = epoch;
                        passes.AdoptIfMissing(slot->second, epoch);
                      });
  }
  pass_ = std::move(pass);
  view_.BeginPass(pass_->number);
  for (const auto [step, slot] : slots_) {
    StepSetting& setting = (*view_.settings)[step];
    setting.offset = OffsetOf(step, *pass_);
    if (!passes[slot].seeds.empty()) setting.seed = passes[slot].seeds[0];
  }
  sum_of_passes_ = -1;
  same_until_ = 0;
}

// It never falls as the items grow, and changes just when a pass begins.
int64_t ViewStage::SumOfPasses(int64_t items) {
  uint64_t sum = 0;
  view_.root->Reach(pass_->number, items,
                    [&](Node& node, int64_t epoch, int64_t) {
                      sum += node.step < 0 ? 0 : epoch;
                    });
  return sum % kEndless;
}

bool ViewStage::CountPasses(int64_t item, bool may_begin) {
  if (item < same_until_) return true;
  const int64_t sum = SumOfPasses(item + 1), count = view_.root->extent().count;
  if (sum != sum_of_passes_ && sum_of_passes_ >= 0 && !may_begin) return false;
  sum_of_passes_ = sum;
  view_.root->Reach(
      pass_->number, item + 1, [&](Node& node, int64_t epoch, int64_t) {
        if (const auto slot = slots_.find(node.step); slot != slots_.end())
          context_.passes.SetNext(slot->second,
                                  epoch + node.setting->offset + 1);
      });
  // Gallops to the next item that begins a pass.
  same_until_ = slots_.empty() ? kEndless : item + 1;
  for (int64_t step = 1, grows = 1; step > 0 && same_until_ < count;
       step = grows ? step * 2 : step / 2) {
    const int64_t to = std::min(same_until_ + step, count);
    if (SumOfPasses(to) == sum) {
      same_until_ = to;
    } else {
      grows = 0;
    }
  }
  return true;
}

Key ViewStage::KeyOf(const Ref& ref) const {
  const ItemGroup& items = ref.As<ItemGroup>();
  const ItemRanges& ranges = items.planned.ranges;
  int64_t row = ref.index + ref.examples - 1;
  const ItemRange* range = items.whole ? ranges.data() : &items.range;
  const Dims& sizes = items.planned.batch;
  if (items.whole && ranges.size() == absl::c_accumulate(sizes, size_t{1},
                                                         std::multiplies())) {
    range += std::exchange(row, 0);
  }
  for (; items.whole && row >= range->count; ++range) row -= range->count;
  const int step = range->leaf->step;
  const auto slot = slots_.find(step);
  const int64_t first =
      slot == slots_.end() ? 0 : context_.passes[slot->second].first;
  Key key{range->epoch + OffsetOf(step, *items.pass) - first,
          range->first + row,
          range->copy,
          uint64_t(step),
          range->phase,
          range->lane};
  if (!items.whole && !view_.histories->empty()) {
    const auto& read = items.planned.by_read[0].read;
    key.is_gone = read && read->chunk().is_gone();
  }
  for (size_t level = 0; !opened_ && level < sizes.size(); ++level)
    key = key.AsBatch();
  return key;
}

}  // namespace tfsnap
