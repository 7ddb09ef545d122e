#include "core/format/view_changes.h"

#include "absl/algorithm/container.h"

namespace tfsnap {

bool ViewChanges::unsettled() const {
  return mix.until == kUnsettled ||
         absl::c_any_of(lists, [](const ListHistory& list) {
           return !list.empty() && list.back().until == kUnsettled;
         });
}

std::vector<int64_t> ViewChanges::Encode() const {
  std::vector<int64_t> out;
  if (mix.phases.empty() &&
      absl::c_all_of(lists, std::mem_fn(&ListHistory::empty)))
    return out;
  out.push_back(lists.size());
  for (const ListHistory& list : lists) {
    out.push_back(list.size());
    for (const auto& [snapshots, until] : list)
      out.insert(out.end(), {snapshots, until});
  }
  out.insert(out.end(), {mix.until, int64_t(mix.phases.size())});
  for (const auto& [start, seed, quotas] : mix.phases) {
    out.insert(out.end(), {start, int64_t(seed >> 32), uint32_t(seed),
                           int64_t(quotas.size())});
    out.insert(out.end(), quotas.begin(), quotas.end());
  }
  return out;
}

std::optional<ViewChanges> ViewChanges::Parse(
    const std::vector<int64_t>& numbers) {
  ViewChanges changes;
  if (numbers.empty()) return changes;
  size_t at = 0;
  const auto next = [&] { return at++ < numbers.size() ? numbers[at - 1] : 0; };
  const auto count = [&] { return std::min<size_t>(next(), numbers.size()); };
  bool ok = true;
  changes.lists.resize(count());
  for (ListHistory& list : changes.lists) {
    list.resize(count());
    for (size_t i = 0; i < list.size(); ++i) {
      list[i] = {next(), next()};
      ok &= list[i].snapshots > 0 &&
            (i == 0 || list[i].until >= list[i - 1].until);
    }
  }
  changes.mix.until = next();
  changes.mix.phases.resize(count());
  for (MixPhase& phase : changes.mix.phases) {
    phase.start = next();
    phase.seed = uint64_t(next()) << 32;
    phase.seed |= next();
    phase.quotas.resize(count());
    absl::c_generate(phase.quotas, next);
  }
  ok &= changes.mix.phases.empty() ? changes.mix.until == 0
                                   : AreValid(changes.mix.phases);
  return ok && at == numbers.size() ? std::optional(changes) : std::nullopt;
}

}  // namespace tfsnap
