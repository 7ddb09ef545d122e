#include "core/fetch/read_planner.h"

#include <algorithm>
#include <typeinfo>

#include "core/view/window.h"
#include "core/view/zip.h"

namespace tfsnap {
namespace {

// A local read should still be in the processor's cache when it is decoded.
constexpr int64_t kLocalRead = 256 << 10;
constexpr int64_t kUsualBlockBytes = 32 << 10;
// A range or an element of this size shares no read. At worst a range reads the
// blocks at its ends again, and in return it can be read into its place.
constexpr int64_t kLargeRange = 512 << 10;
constexpr int64_t kLargeElement = 128 << 10;

}  // namespace

absl::Status ReadPlanner::Plan(const ItemRange& range,
                               std::vector<RowsInRead>* by_read,
                               int64_t* bytes) {
  if (typeid(*range.leaf) == typeid(Zip)) {
    ItemRanges sides;
    TFSNAP_TRY(static_cast<Zip*>(range.leaf)->Expand(range, &sides));
    for (const ItemRange& side : sides) TFSNAP_TRY(Plan(side, by_read, bytes));
    return absl::OkStatus();
  }
  if (typeid(*range.leaf) == typeid(Window)) {
    ItemRanges rows;
    TFSNAP_TRY(static_cast<Window*>(range.leaf)->Expand(range, &rows));
    for (const ItemRange& each : rows) TFSNAP_TRY(Plan(each, by_read, bytes));
    return absl::OkStatus();
  }
  const auto* list = static_cast<const SnapshotList*>(range.leaf);
  if (list->width() == 0) {
    by_read->push_back({nullptr, list, range.first, 0, range.count,
                        range.epoch + list->setting->offset, 0});
    *bytes += 16 * range.count;
    return absl::OkStatus();
  }
  const int64_t length = list->row_length();
  if (length == 0) return PlanUnits(list, range, by_read, bytes);
  const int64_t all =
      list->kept() ? list->kept()->extent().count : list->starts().back();
  ItemRange tokens = range;
  tokens.first *= length;
  tokens.count = std::min(range.count * length, all - tokens.first);
  tokens.run_begin = std::max<int64_t>(range.run_begin * length, 0);
  tokens.run_end = std::min(range.run_end * length, all);
  TFSNAP_TRY(list->kept() ? PlanKept(list, tokens, by_read, bytes)
                          : PlanUnits(list, tokens, by_read, bytes));
  by_read->back().padding = range.count * length - tokens.count;
  return absl::OkStatus();
}

absl::Status ReadPlanner::PlanKept(const SnapshotList* list,
                                   const ItemRange& tokens,
                                   std::vector<RowsInRead>* by_read,
                                   int64_t* bytes) {
  constexpr int64_t kSparsest =
      16;  // Of a run that is worth reading as a whole.
  const KeptTokens& kept = *list->kept();
  ItemRange part = tokens;
  if (tokens.access == ItemRange::kWindowed) {
    part.run_begin = kept.RunFrom(tokens.run_begin).first;
    part.run_end = kept.RunFrom(tokens.run_end - 1).first + 1;
  }
  for (int64_t at = tokens.first, end = at + tokens.count; at < end;) {
    const KeptTokens::Run run = kept.RunFrom(at);
    part.first = run.first;
    part.count = std::min(run.count, end - at);
    if (part.access == ItemRange::kWindowed &&
        (part.first < part.run_begin ||
         part.first + part.count > part.run_end ||
         part.run_end - part.run_begin >
             kSparsest * (tokens.run_end - tokens.run_begin))) {
      part.access = ItemRange::kPoint;
    }
    size_t added = by_read->size();
    TFSNAP_TRY(PlanUnits(list, part, by_read, bytes));
    for (; added < by_read->size(); ++added)
      (*by_read)[added].first += at - part.first;
    at += part.count;
  }
  return absl::OkStatus();
}

absl::Status ReadPlanner::PlanUnits(const SnapshotList* list,
                                    const ItemRange& range,
                                    std::vector<RowsInRead>* by_read,
                                    int64_t* bytes) {
  const bool packed = list->row_length() > 0;
  const int64_t scale = packed ? list->row_length() : 1;
  const Offsets& starts = list->starts();
  const int64_t epoch = range.epoch + list->setting->offset;
  const int64_t range_end = range.first + range.count;
  for (int64_t at = range.first; at < range_end;) {
    const size_t c = FindBlock(starts, at);
    Chunk* chunk = list->chunks()[c];
    TFSNAP_ASSIGN(Chunk::Sizes sizes, chunk->sizes());
    const int64_t base = starts[c], units = starts[c + 1] - base;
    const int64_t unit_bytes = std::max<int64_t>(sizes.raw_bytes / units, 1);

    const auto run = [&](int64_t read) {
      // Whole blocks, if the elements are of one size, so none is read twice.
      const int64_t block = packed ? 1 : sizes.block_elements;
      return std::max<int64_t>(read / unit_bytes / block, 1) * block;
    };
    const bool remote = chunk->remote();
    const bool is_point = range.access == ItemRange::kPoint &&
                          range.count == 1 && points_are_alone_;
    if (chunk->ours() && !remote && !packed &&
        (is_point || unit_bytes >= kLargeElement ||
         Times(range.count, unit_bytes) >= kLargeRange)) {
      const int64_t first = at - base, step = run(kLocalRead);
      const int64_t count =
          std::min({step - first % step, units - first, range_end - at});
      by_read->push_back(
          {std::make_shared<BlockRead>(chunk, -1, first, first + count,
                                       count * unit_bytes + kUsualBlockBytes),
           list, at, first, count, epoch, 0,
           /*alone=*/true});
      *bytes += count * unit_bytes;
      at += count;
      continue;
    }

    int64_t begin = at, end = range_end;
    if (range.access == ItemRange::kWindowed) {
      begin = std::max(range.run_begin, base);
      end = range.run_end;
    } else if (range.access != ItemRange::kPoint &&
               (range.stride == 1 || Times(range.stride, unit_bytes * scale) <
                                         2 * kUsualBlockBytes)) {
      const int64_t step =
          run(remote && range.access == ItemRange::kInOrder ? remote_read_
                                                            : kLocalRead);
      begin = at - (at - base) % step;
      end = begin + step;
    }
    end = std::min(end, base + units);

    const Key key(list, begin);
    auto kept = kept_.find(key);
    if (kept == kept_.end() || kept->second.end != end) {
      if (kept != kept_.end()) Drop(key);
      const int64_t size = (end - begin) * unit_bytes + kUsualBlockBytes;
      while (kept_bytes_ + size > capacity_ && !by_age_.empty()) {
        Drop(Key(by_age_.front()));
      }
      auto read = std::make_shared<BlockRead>(
          chunk, packed ? list->ColumnsIn(*chunk)[0] : -1, begin - base,
          end - base, size);
      kept_bytes_ += size;
      kept = kept_
                 .emplace(key, Kept{std::move(read), end,
                                    Times(end - begin, range.uses),
                                    by_age_.insert(by_age_.end(), key)})
                 .first;
      if (range.access == ItemRange::kPoint || range.stride > 1) *bytes += size;
    }
    const int64_t count = std::min(end, range_end) - at;
    by_read->push_back(
        {kept->second.read, list, at, at - base, count, epoch, 0});
    *bytes += count * unit_bytes;
    at += count;
    if ((kept->second.untaken -= count) <= 0) Drop(key);
  }
  return absl::OkStatus();
}

void ReadPlanner::Drop(const Key& key) {
  const auto kept = kept_.find(key);
  kept_bytes_ -= kept->second.read->bytes();
  by_age_.erase(kept->second.age);
  kept_.erase(kept);
}

}  // namespace tfsnap
