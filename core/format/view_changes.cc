#include "core/format/view_changes.h"

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace tfsnap {

std::string EncodeMembers(const std::vector<ListMembers>& lists) {
  if (absl::c_all_of(lists, std::mem_fn(&ListMembers::empty))) return "";
  const auto add_member = [](std::string* out, const ListMember& member) {
    absl::StrAppend(out, member.identity, ":", member.elements, ":",
                    member.raw_bytes);
    if (member.gone_from != ListMember::kStays)
      absl::StrAppend(out, ":", member.gone_from);
  };
  return absl::StrJoin(lists, ",",
                       [&](std::string* out, const ListMembers& members) {
                         *out += absl::StrJoin(members, " ", add_member);
                       });
}

std::optional<std::vector<ListMembers>> ParseMembers(absl::string_view text) {
  std::vector<ListMembers> lists;
  if (text.empty()) return lists;
  for (const absl::string_view list : absl::StrSplit(text, ',')) {
    ListMembers& members = lists.emplace_back();
    for (const absl::string_view entry :
         absl::StrSplit(list, ' ', absl::SkipEmpty())) {
      const std::vector<std::string> words = absl::StrSplit(entry, ':');
      if (words.size() < 3 || words.size() > 4 || words[0].empty())
        return std::nullopt;
      ListMember& member = members.emplace_back(ListMember{words[0]});
      int64_t* const numbers[] = {&member.elements, &member.raw_bytes,
                                  &member.gone_from};
      for (size_t i = 1; i < words.size(); ++i) {
        int64_t& number = *numbers[i - 1];
        if (!absl::SimpleAtoi(words[i], &number) || number < 0 ||
            number > kUnsettled)
          return std::nullopt;
      }
    }
  }
  return lists;
}

// Each list's members, and after a slash how many rows each has left out.
std::string ViewChanges::EncodeEarlier() const {
  if (!has_other_members()) return "";
  std::vector<ListMembers> members;
  std::vector<int64_t> left_out;
  for (const ListHistory& list : lists) {
    for (const EarlierList& then : list) {
      members.push_back(then.members);
      left_out.push_back(then.left_out);
    }
  }
  return EncodeMembers(members) + "/" + absl::StrJoin(left_out, ",");
}

bool ViewChanges::ParseEarlier(absl::string_view text) {
  if (text.empty()) return true;
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, '/');
  const auto members = ParseMembers(parts.first);
  const std::vector<absl::string_view> left_out =
      absl::StrSplit(parts.second, ',');
  if (!members || members->size() != left_out.size()) return false;
  size_t at = 0;
  for (ListHistory& list : lists) {
    for (EarlierList& then : list) {
      if (at == left_out.size() ||
          !absl::SimpleAtoi(left_out[at], &then.left_out) || then.left_out < 0)
        return false;
      then.members = (*members)[at++];
    }
  }
  return at == left_out.size();
}

bool ViewChanges::has_other_members() const {
  return absl::c_any_of(lists, [](const ListHistory& list) {
    return absl::c_any_of(
        list, [](const EarlierList& then) { return !then.members.empty(); });
  });
}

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
    for (const EarlierList& then : list)
      out.insert(out.end(), {then.snapshots, then.until});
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
