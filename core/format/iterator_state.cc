#include "core/format/iterator_state.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/format/manifest.h"

namespace tfsnap {
namespace {

using PassesList = std::vector<std::optional<StepPasses>>;

// Each entry is "FIRST NEXT SEED...", or empty.
std::string EncodePasses(const PassesList& list) {
  return absl::StrJoin(list, ",", [](std::string* out, const auto& each) {
    if (!each) return;
    absl::StrAppend(out, each->first, " ", each->next);
    for (const int64_t seed : each->seeds) absl::StrAppend(out, " ", seed);
  });
}

// Gives the fields' values, and notes one that is missing or malformed.
struct FieldReader {
  int64_t Number(absl::string_view key, absl::string_view value) {
    int64_t n = 0;
    if (!absl::SimpleAtoi(value, &n) || n < 0 || n > kMaxTotal) bad = key;
    return n;
  }
  int64_t Scalar(absl::string_view key) { return Number(key, fields[key]); }

  std::vector<int64_t> List(absl::string_view key) {
    std::vector<int64_t> values;
    for (auto value : absl::StrSplit(fields[key], ',', absl::SkipEmpty()))
      values.push_back(Number(key, value));
    return values;
  }

  PassesList Passes(absl::string_view key) {
    PassesList list;
    if (fields[key].empty()) return list;
    for (const absl::string_view entry : absl::StrSplit(fields[key], ',')) {
      std::optional<StepPasses>& passes = list.emplace_back();
      if (entry.empty()) continue;
      std::vector<absl::string_view> words = absl::StrSplit(entry, ' ');
      words.resize(std::max<size_t>(words.size(), 2));
      passes = {Number(key, words[0]), Number(key, words[1])};
      for (size_t i = 2; i < words.size(); ++i) {
        if (!absl::SimpleAtoi(words[i], &passes->seeds.emplace_back()))
          bad = key;
      }
    }
    return list;
  }

  IteratorState::Fields fields;
  absl::string_view bad = {};
};

}  // namespace

std::string IteratorState::Encode() const {
  const auto unless_empty = [](absl::string_view key,
                               const std::string& value) {
    return value.empty() ? "" : absl::StrCat(";", key, "=", value);
  };
  return absl::StrCat(
      "tfsnap-state;version=", kVersion, ";view=", view,
      ";snapshots=", snapshots, ";identity=", identity, ";lists=", lists,
      unless_empty("members", EncodeMembers(members)),
      unless_empty("files", files),
      unless_empty("earlier", changes.EncodeEarlier()),
      ";changes=", absl::StrJoin(changes.Encode(), ","),
      ";passes=", EncodePasses(passes), ";draws=", EncodePasses(draws),
      ";hosts=", hosts, ";epoch=", epoch, ";examples=", examples,
      ";elements=", elements, ";part=", part, ";ended=", ended, ";at=", at,
      ";last=", last, ";origin=", origin,
      ";starts=", absl::StrJoin(starts, ","),
      ";taken=", absl::StrJoin(taken, ","), ";bookmark=", bookmark, ";;");
}

IteratorState::Fields IteratorState::FieldsOf(absl::string_view text) {
  Fields fields;
  for (const absl::string_view field : absl::StrSplit(text, ';')) {
    fields.insert(std::pair<absl::string_view, absl::string_view>(
        absl::StrSplit(field, absl::MaxSplits('=', 1))));
  }
  return fields;
}

absl::StatusOr<IteratorState> IteratorState::Parse(Fields fields) {
  FieldReader in{std::move(fields)};
  const int64_t version = in.Scalar("version");
  if (in.bad.empty() && (version < 1 || version > kVersion)) {
    return absl::UnimplementedError(
        absl::StrCat("The iterator's state has version ", version,
                     ", and this release reads up to version ", kVersion,
                     ". Upgrade tfsnap."));
  }
  if (in.bad.empty() && version < kVersion)
    return FailedPrecondition("The iterator's state needs a migration.");
  IteratorState state;
  state.view = std::string(in.fields["view"]);
  state.snapshots = in.Scalar("snapshots");
  state.identity = std::string(in.fields["identity"]);
  state.lists = std::string(in.fields["lists"]);
  const auto changes = ViewChanges::Parse(in.List("changes"));
  if (changes) state.changes = *changes;
  if (!changes) in.bad = "changes";
  if (!state.changes.ParseEarlier(in.fields["earlier"])) in.bad = "earlier";
  const auto members = ParseMembers(in.fields["members"]);
  if (members) state.members = *members;
  if (!members) in.bad = "members";
  state.files = std::string(in.fields["files"]);
  state.passes = in.Passes("passes");
  state.draws = in.Passes("draws");
  state.hosts = std::string(in.fields["hosts"]);
  state.epoch = in.Scalar("epoch");
  state.examples = in.Scalar("examples");
  state.elements = in.Scalar("elements");
  state.part = in.Scalar("part");
  state.ended = in.Scalar("ended");
  state.at = in.Scalar("at");
  state.last = in.Scalar("last");
  state.origin = in.Scalar("origin");
  state.starts = in.List("starts");
  state.taken = in.List("taken");
  state.bookmark = std::string(in.fields["bookmark"]);
  if (in.bad.empty()) return state;
  return InvalidArgument(
      "In the iterator's state, \"", in.bad,
      "\" is missing or is not a whole number from 0 to 2^60. Restore a "
      "state that tfsnap has saved.");
}

}  // namespace tfsnap
