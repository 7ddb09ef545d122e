#include "core/view/file_turns.h"

#include <map>
#include <set>

#include "absl/algorithm/container.h"

namespace tfsnap {

void FileTurns::Schedule() {
  const Offsets& starts = static_cast<SnapshotList&>(child()).starts();
  by_place_.resize(std::min<int64_t>(places_, starts.size()));
  std::set<std::pair<int64_t, size_t>> free;  // A round, and a place.
  for (size_t place = 0; place < by_place_.size(); ++place)
    free.emplace(0, place);
  std::map<int64_t, int64_t> changes;  // To the number of files, by round.
  for (size_t file = 0; file + 1 < starts.size(); ++file) {
    const auto [round, place] = free.extract(free.begin()).value();
    const int64_t records = starts[file + 1] - starts[file];
    by_place_[place].push_back({round, starts[file], records});
    free.emplace(round + records + 1, place);
    ++changes[round];
    --changes[round + records];
  }
  int64_t files = 0, position = 0;
  for (const auto [round, change] : changes) {
    if (files > 0) position += files * (round - first_rounds_.back());
    first_rounds_.push_back(round);
    first_positions_.push_back(position);
    files += change;
  }
}

void FileTurns::Enter(size_t phase) {
  phase_ = phase;
  records_.clear();
  const int64_t round = first_rounds_[phase];
  for (const std::vector<File>& files : by_place_) {
    const auto after = absl::c_partition_point(
        files, [&](const File& file) { return file.first_round <= round; });
    if (after == files.begin()) continue;
    if (const File& file = after[-1]; round - file.first_round < file.records)
      records_.push_back(file.first_record + round - file.first_round);
  }
}

absl::Status FileTurns::Map(int64_t epoch, int64_t begin, int64_t count,
                            ItemRanges* out) {
  if (by_place_.empty()) Schedule();
  for (int64_t position = begin; position < begin + count; ++position) {
    if (const size_t phase = FindBlock(first_positions_, position);
        phase != phase_)
      Enter(phase);
    const int64_t turn = position - first_positions_[phase_],
                  files = records_.size();
    TFSNAP_TRY(
        child().Map(epoch, records_[turn % files] + turn / files, 1, out));
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
