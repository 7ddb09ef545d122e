#include "kernels/format/view_state.h"

#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/format/manifest.h"

namespace tfsnap {

void ViewState::GoToNextEpoch(bool advance_epoch_at_end) {
  epoch = advance_epoch_at_end ? epoch + 1 : next_epoch;
  next_epoch = epoch + 1;
  position = {};
  origin = at = 0;
  starts.assign(starts.size(), 0);
  taken = starts;
  changes = {};
  ended = false;
}

std::string ViewState::Encode() const {
  const std::string changed = absl::StrJoin(changes.Encode(), ",");
  return absl::StrCat(
      "tfsnap-state;version=",
      bookmark.empty() && changed.empty() ? 1 : kVersion, ";view=", view,
      ";hosts=", hosts, ";snapshots=", snapshots, ";identity=", identity,
      ";epoch=", epoch, ";next_epoch=", next_epoch,
      ";examples=", position.examples, ";share=", position.share,
      ";row=", position.row, ";consumed=", consumed, ";origin=", origin,
      ";at=", at, ";starts=", absl::StrJoin(starts, ","),
      ";taken=", absl::StrJoin(taken, ","),
      lists.empty() ? "" : ";lists=", lists,
      changed.empty() ? "" : ";changes=", changed,
      bookmark.empty() ? "" : ";bookmark=", bookmark, ended ? ";ended=1" : "",
      ";;");
}

absl::StatusOr<ViewState> ViewState::Parse(std::string_view text) {
  std::map<std::string_view, std::string_view> fields;
  for (std::string_view field : absl::StrSplit(text, ';')) {
    fields.insert(std::pair<std::string_view, std::string_view>(
        absl::StrSplit(field, absl::MaxSplits('=', 1))));
  }
  std::string_view bad;
  const auto number = [&](std::string_view key, std::string_view value) {
    int64_t n = 0;
    if (!absl::SimpleAtoi(value, &n) || n < 0 || n > kMaxTotal) bad = key;
    return n;
  };
  const auto scalar = [&](const char* key) { return number(key, fields[key]); };
  const auto list = [&](const char* key) {
    std::vector<int64_t> values;
    for (auto value : absl::StrSplit(fields[key], ',', absl::SkipEmpty())) {
      values.push_back(number(key, value));
    }
    return values;
  };
  const int64_t version = scalar("version");
  if (bad.empty() && (version < 1 || version > kVersion)) {
    return absl::UnimplementedError(
        absl::StrCat("The iterator's state has version ", version,
                     ", and this release reads up to version ", kVersion,
                     ". Upgrade tfsnap."));
  }
  ViewState state;
  state.view = fields["view"];
  state.hosts = fields["hosts"];
  state.identity = fields["identity"];
  state.snapshots = scalar("snapshots");
  state.epoch = scalar("epoch");
  state.next_epoch = scalar("next_epoch");
  state.position = {scalar("examples"), scalar("share"), scalar("row")};
  state.consumed = scalar("consumed");
  state.origin = scalar("origin");
  state.at = scalar("at");
  state.starts = list("starts");
  state.taken = list("taken");
  state.lists = fields["lists"];
  const auto changes = ViewChanges::Parse(list("changes"));
  if (changes) state.changes = *changes;
  if (!changes) bad = "changes";
  state.bookmark = fields["bookmark"];
  if (fields.count("steps")) state.steps = scalar("steps");
  state.ended = fields.count("ended") && scalar("ended");
  if (!bad.empty()) {
    return InvalidArgument(
        "In the iterator's state, \"", bad,
        "\" is missing or is not a whole number from 0 to 2^60. Restore a "
        "state that tfsnap has saved.");
  }
  return state;
}

}  // namespace tfsnap
