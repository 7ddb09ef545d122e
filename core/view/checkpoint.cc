#include "core/view/checkpoint.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/interrupts.h"
#include "core/order/random.h"
#include "core/view/changes.h"
#include "core/view/identity.h"

namespace tfsnap {
namespace {

using Words = std::vector<absl::string_view>;

std::string Spell(absl::string_view step) {
  const Words words = absl::StrSplit(step, ' ');
  if (step.empty()) return "nothing";
  if (words[0] == "batch" && words.size() == 3) {
    return absl::StrCat("batch size ", words[1],
                        words[2] == "0" ? "" : " with drop_remainder");
  }
  if (words[0] == "shuffle" && words.size() >= 2) {
    return absl::StrCat("global_shuffle with ",
                        words.size() == 3 ? "seed " : "no seed",
                        words.size() == 3 ? words[2] : "",
                        words[1] == "0" ? ", not reshuffled" : "");
  }
  if (words[0] == "mix" && words.size() >= 3) {
    return absl::StrCat("a mix with seed ", words[1], " and weights ",
                        step.substr(words[2].data() - step.data()));
  }
  if (words[0] == "source" && words.size() == 2) {
    return absl::StrCat("a load of ", words[1], " snapshot(s)");
  }
  if (words[0] == "mixes")
    return absl::StrCat("a mix with a schedule (", step, ")");
  if (words[0] == "split" && words.size() == 6) {
    return absl::StrCat("side ", words[5], " of a split with seed ", words[1],
                        " that gives ", words[3], " of ", words[4],
                        " rows to side 0");
  }
  if (words[0] == "select" && words.size() > 1)
    return absl::StrCat("a select or filter whose rows have the hash ",
                        words[1]);
  if (words[0] == "slice")
    return absl::StrCat("skip, take or shard (", step, ")");
  return std::string(step);
}

absl::Status Differs(absl::string_view saved, absl::string_view ours,
                     absl::string_view remedy) {
  return FailedPrecondition(
      "The iterator's state has ", saved, " where this dataset has ", ours,
      ", so the data would not go on as it was. ", remedy);
}

bool MayChange(absl::string_view saved, absl::string_view ours) {
  const auto is_joint = [](absl::string_view step) {
    return absl::StartsWith(step, "mix") || absl::StartsWith(step, "source ");
  };
  return is_joint(saved) && is_joint(ours);
}

absl::Status CompareSteps(const IteratorState& state, RestorePolicy policy,
                          const View& view) {
  const auto chooses = [](absl::string_view step) { return step != "items"; };
  Words saved = absl::StrSplit(state.view, ',', chooses);
  Words ours = absl::StrSplit(view.order_steps, ',', chooses);
  const size_t steps = std::max(saved.size(), ours.size());
  saved.resize(steps);
  ours.resize(steps);
  for (size_t i = 0; i < steps; ++i) {
    if (saved[i] == ours[i]) continue;
    const auto both = [&](absl::string_view name) {
      return absl::StartsWith(saved[i], name) &&
             absl::StartsWith(ours[i], name);
    };
    const char* remedy = "Build the dataset as it was, or start afresh.";
    if (both("batch ") && view.plain_batch && state.part == 0) {
      const bool drops =
          absl::EndsWith(saved[i], " 1") || absl::EndsWith(ours[i], " 1");
      if (!drops || policy != RestorePolicy::kExact) continue;
      remedy = "To change the batch size anyway, use get_state and set_state.";
    } else if (policy != RestorePolicy::kChanges &&
               MayChange(saved[i], ours[i])) {
      remedy =
          "To go on with other weights or sources in a mix, or with other "
          "snapshots in a list, use set_state(state, strict=False).";
    } else if (policy == RestorePolicy::kChanges) {
      remedy =
          "Build the dataset as it was. strict=False allows only other "
          "snapshots in a list with no `select`, evaluated filter "
          "or `cache`, "
          "and other weights or sources in a mix whose sources have no `map`, "
          "`filter` or `shuffle`.";
    }
    return Differs(Spell(saved[i]), Spell(ours[i]), remedy);
  }
  const auto outline = [&](absl::string_view steps) {
    std::vector<bool> choosing;
    for (const auto step : absl::StrSplit(steps, ','))
      choosing.push_back(chooses(step));
    return choosing;
  };
  if (outline(state.view) == outline(view.order_steps)) return absl::OkStatus();
  return FailedPrecondition(
      "The iterator's state has this dataset's steps, but with other maps "
      "between them. A map may "
      "be changed, but here it cannot be added or removed, as before a `mix`, "
      "an `ignore_errors` or a second `batch`.");
}

}  // namespace

absl::Status OtherFiles(absl::string_view first) {
  return FailedPrecondition(
      "The iterator's state is from other TFRecord files than ", first,
      " and those after it. Files may be moved or copied, but not rewritten, "
      "added, removed or put in "
      "another order. Read the originals, or start afresh.");
}

absl::Status SaveState(View& view, IteratorState* state) {
  int64_t snapshots = 0;
  for (const SnapshotList* list : view.lists) {
    snapshots += list->snapshots().size();
    if (list->provisional()) {
      return FailedPrecondition(
          "This iterator has followed a stock save, at ",
          list->snapshots()[0]->root(),
          ", whose order was not final, so its position cannot be restored. "
          "Make the iterator after that save ends, or save with tfsnap.");
    }
  }
  if (state->snapshots < snapshots || view.lists.empty()) {
    // An iterator that has read nothing has not looked at its snapshots yet.
    // A signal's handler may have interrupted that very look.
    if (state->identity.empty() && !CancelScope::IsUnderway())
      view.root->Refresh().IgnoreError();
    std::tie(state->identity, state->snapshots) =
        IdentityOf(view.lists, snapshots);
    state->lists = view.lists.size() > 1 ? ListIdentities(view) : "";
    state->view = view.order_steps;
  }
  state->members.resize(view.lists.size());
  for (size_t i = 0; i < view.lists.size(); ++i) {
    const size_t all = view.lists[i]->snapshots().size();
    if (all == 1 || state->members[i].size() == all) continue;
    TFSNAP_ASSIGN(state->members[i], view.lists[i]->Members(view.shuffles > 0));
  }
  if (view.histories) state->changes = ChangesOf(view);
  if (view.top_mix) {
    state->origin = view.top_mix->origin();
    state->starts = view.top_mix->starts();
    state->taken = view.top_mix->Taken(state->at);
  }
  return absl::OkStatus();
}

absl::Status CheckState(const IteratorState& state, RestorePolicy policy,
                        View* view) {
  TFSNAP_TRY(CompareSteps(state, policy, *view));
  if (!view->plain_batch && state.examples % view->item_examples != 0) {
    return InvalidArgument("\"examples\" must be a multiple of ",
                           view->item_examples,
                           " here, since the dataset selects whole batches.");
  }
  const absl::Status refreshed = view->root->Refresh();
  const auto [identity, snapshots] = IdentityOf(view->lists, state.snapshots);
  if (snapshots < state.snapshots) TFSNAP_TRY(refreshed);
  if (snapshots < state.snapshots || identity != state.identity) {
    if (view->lists.empty())
      return Differs("a load", "none", "Build the dataset as it was.");
    const SnapshotList& first = *view->lists[0];
    if (!first.chunks().empty() && first.chunks()[0]->has_plain_records())
      return OtherFiles(first.chunks()[0]->path());
    if (state.snapshots > 1 && policy == RestorePolicy::kChanges) {
      return FailedPrecondition(
          "The iterator's state is from another snapshot than ",
          first.snapshots()[0]->root(),
          " or one of those after it, or from another list of them. Even with "
          "strict=False, a list must keep one of its snapshots. It cannot "
          "change under `cache`, `concatenate`, or another step that joins "
          "datasets, but for `mix`. Load the list as it was, or start afresh.");
    }
    return FailedPrecondition(
        "The iterator's state is from another snapshot than ",
        first.snapshots()[0]->root(),
        state.snapshots > 1 ? " or one of those after it" : "",
        ". A snapshot may be moved or copied, but one that is saved again is "
        "another. Load the original, or start afresh.",
        state.snapshots > 1
            ? " If the list has lost or gained snapshots, pass strict=False."
            : "");
  }
  return absl::OkStatus();
}

absl::Status GoOnInView(const IteratorState& state, int64_t epoch, View* view) {
  const int64_t examples = state.examples;
  if (view->top_mix) {
    if (state.starts.size() != view->top_mix->starts().size() ||
        examples < state.origin) {
      return InvalidArgument(
          "The state of a mixture needs a position for each dataset, and "
          "cannot go back before example ",
          state.origin, ", where its weights changed.");
    }
    view->top_mix->Rebase(state.origin, state.starts);
  }
  view->BeginPass(epoch);
  if (view->plain_batch) view->plain_batch->SettleRows(epoch, examples);
  if (!view->plain_batch)
    view->root->Settle(epoch, examples / view->item_examples);
  return absl::OkStatus();
}

}  // namespace tfsnap
