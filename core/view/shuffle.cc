#include "core/view/shuffle.h"

#include <map>
#include <mutex>

#include "core/base/log.h"
#include "core/order/random.h"
#include "core/view/snapshot_list.h"

namespace tfsnap {
namespace {

// Stock's shuffle gives two datasets of one length the same order under one
// seed, and people rely on that to keep features with their labels. Ours does
// so only if both take the same number of windows.
void WarnOfAnotherOrder(int64_t elements, uint64_t seed, int64_t windows) {
  constexpr size_t kMostRemembered = 1 << 16;
  constexpr int64_t kWarned = 0;
  static auto& mu = *new std::mutex;
  static auto& first = *new std::map<std::pair<int64_t, uint64_t>, int64_t>;
  std::lock_guard lock(mu);
  if (first.size() >= kMostRemembered) first.clear();
  int64_t& known = first.try_emplace({elements, seed}, windows).first->second;
  if (known == windows || std::exchange(known, kWarned) == kWarned) return;
  // Many programs turn warnings off, and this one is about wrong data.
  Log(Severity::kError)
      << "tfsnap: two datasets of " << elements
      << " elements are shuffled with the seed " << static_cast<int64_t>(seed)
      << " into different orders, because global_shuffle's order also "
         "depends on the size of the data. If their rows belong together, as "
         "in a zip, they no longer match. Join them with tfsnap.Dataset.zip, "
         "and "
         "shuffle that. If they are unrelated, give them different seeds.";
}

}  // namespace

absl::Status Shuffle::Refresh() {
  TFSNAP_TRY(Node::Refresh());
  lists_complete_ = true;
  ForEach<SnapshotList>(
      [&](SnapshotList* list) { lists_complete_ &= !list->awaited(); });
  if (child().extent().count < kEndless) return absl::OkStatus();
  return InvalidArgument(
      "`global_shuffle` needs a finite dataset. Call it before `repeat`.");
}

Extent Shuffle::extent() const {
  const Extent below = child().extent();
  // Even a `take` waits for the end, since the order depends on all the bytes.
  return below.complete && lists_complete_ ? below : Extent{};
}

absl::Status Shuffle::Map(int64_t epoch, int64_t begin, int64_t count,
                          ItemRanges* out) {
  if (!order_) {
    const std::optional<uint64_t> chosen = seed_ ? seed_ : setting->seed;
    uint64_t seed = chosen.value_or(0);
    ForEach<SnapshotList>([&](SnapshotList* list) {
      for (size_t i = 0; !chosen && i < list->snapshots().size(); ++i) {
        for (char c : list->snapshots()[i]->identity()) {
          seed = Hash(seed, static_cast<uint8_t>(c));
        }
      }
    });
    TFSNAP_ASSIGN(int64_t bytes, child().ItemBytes());
    order_.emplace(child().extent().count, bytes, seed);
    if (seed_)
      WarnOfAnotherOrder(child().extent().count, seed, order_->windows());
    if (order_->windowed() && child().Ascending()) runs_.emplace();
  }
  const bool exact_runs = order_->windowed() && child().Contiguous();
  for (int64_t i = begin; i < begin + count; ++i) {
    const ShuffleOrder::Pick pick =
        order_->At(reshuffle_ ? epoch + setting->offset : 0, i);
    TFSNAP_TRY(child().Map(epoch, pick.element, 1, out));
    ItemRange& range = out->back();
    range.lane = pick.lane;
    if (exact_runs) {
      range.access = ItemRange::kWindowed;
      range.run_begin = range.first - (pick.element - pick.run_begin);
      range.run_end = range.first + (pick.run_end - pick.element);
    } else if (runs_) {
      TFSNAP_TRY(runs_->Mark(child(), pick.run_begin, pick.run_end, &range));
    } else {
      range.JumpAmong(ItemRange::kScattered);
    }
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
