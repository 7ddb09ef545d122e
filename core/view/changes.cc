#include "core/view/changes.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/size_of.h"
#include "core/view/identity.h"

namespace tfsnap {

namespace {

using Steps = std::vector<std::string>;

std::vector<int64_t> NumbersOf(absl::string_view step) {
  return NumbersIn(step).value_or(std::vector<int64_t>());
}

int64_t SnapshotsIn(absl::string_view step) {
  const auto numbers = absl::StartsWith(step, "source ")
                           ? NumbersOf(step)
                           : std::vector<int64_t>();
  return numbers.empty() ? 0 : numbers[0];
}

std::optional<MixPhases> PhasesIn(absl::string_view step) {
  if (!absl::StartsWith(step, "mix")) return std::nullopt;
  return ParseMix(NumbersOf(step), absl::StartsWith(step, "mixes"));
}

// A view's steps, divided at its last mix. Without one it is a single source.
struct DividedSteps {
  struct Source {
    Steps steps;
    size_t first_list, first_step;
  };

  DividedSteps(absl::string_view text, bool has_mix) {
    const Steps steps = absl::StrSplit(text, ',');
    end = steps.size();
    for (size_t i = 0; has_mix && i < steps.size(); ++i)
      end = PhasesIn(steps[i]) ? i : end;
    if (end < steps.size())
      mix = steps[end], rest.assign(steps.begin() + end + 1, steps.end());
    for (size_t i = 0; i < end; ++i) {
      const auto phases = PhasesIn(steps[i]);
      size_t joined = phases ? phases->front().quotas.size() : 1;
      if (absl::StartsWith(steps[i], "zip ") && !NumbersOf(steps[i]).empty())
        joined = NumbersOf(steps[i])[0];
      snapshots += SnapshotsIn(steps[i]);
      if (SnapshotsIn(steps[i]) || sources.empty())
        sources.push_back({{}, lists++, i});
      for (; joined > 1 && sources.size() > 1; --joined, sources.pop_back()) {
        absl::c_copy(sources.back().steps,
                     std::back_inserter(sources.end()[-2].steps));
      }
      sources.back().steps.push_back(steps[i]);
    }
  }

  std::vector<Source> sources;
  std::string mix;
  Steps rest;
  size_t end, lists = 0;  // The mix is step number `end`.
  int64_t snapshots = 0;
};

absl::Status CannotChange(absl::string_view why) {
  return FailedPrecondition(
      "The iterator cannot go on from this state, even with strict=False: ",
      why);
}

class Matching {
 public:
  Matching(const View& view, const IteratorState& state)
      : view_(view),
        state_(state),
        saved_(state.view, view.top_mix),
        ours_(view.order_steps, view.top_mix),
        identities_(absl::StrSplit(
            saved_.lists > 1 ? state.lists : state.identity, ',')) {
    changes_.lists.resize(view.lists.size());
    // The first release did not write each list's own. Its lists may be the
    // same.
    if (saved_.lists > 1 && state.lists.empty() &&
        IdentityOf(view.lists, state.snapshots).first == state.identity) {
      identities_ = absl::StrSplit(ListIdentities(view), ',');
    }
    identities_.resize(saved_.lists);
    for (std::string& identity : identities_) {
      firsts_.push_back(identity.substr(identity.find('/') + 1));
      identity.resize(std::min(identity.find('/'), identity.size()));
    }
  }

  absl::Status Rewrite(bool in_stream, IteratorState* state) {
    if (saved_.mix.empty() != ours_.mix.empty()) return absl::OkStatus();
    std::vector<int> from(ours_.sources.size(),
                          -1);  // For each of our sources, the saved one.
    std::vector<size_t> removed;
    for (size_t old = 0; old < saved_.sources.size(); ++old) {
      size_t now = 0;
      while (now < from.size() && (from[now] >= 0 || !Matches(old, now))) ++now;
      if (now < from.size()) from[now] = old;
      if (now == from.size()) removed.push_back(old);
    }
    if (removed.size() == saved_.sources.size()) return absl::OkStatus();
    for (const size_t old : removed)
      TFSNAP_TRY(CheckRemoval(old, from, in_stream));
    Steps steps;
    state->passes.clear();
    const auto add_passes = [&](size_t first) {
      while (state->passes.size() < steps.size())
        state->passes.push_back(first < state_.passes.size()
                                    ? state_.passes[first++]
                                    : std::nullopt);
    };
    for (size_t now = 0; now < from.size(); ++now) {
      const Steps own = from[now] < 0 ? ours_.sources[now].steps
                                      : WithOurLists(from[now], now);
      absl::c_copy(own, std::back_inserter(steps));
      add_passes(from[now] < 0 ? state_.passes.size()
                               : saved_.sources[from[now]].first_step);
    }
    if (!ours_.mix.empty()) {
      TFSNAP_TRY(RewriteMix(from, in_stream, state));
      steps.push_back(ours_.mix);
      absl::c_copy(saved_.rest, std::back_inserter(steps));
      add_passes(saved_.end);
    }
    state->view = absl::StrJoin(steps, ",");
    std::tie(state->identity, state->snapshots) =
        IdentityOf(view_.lists, kEndless);
    state->changes = std::move(changes_);
    return absl::OkStatus();
  }

 private:
  // A state names only the snapshots that had begun.
  bool Begins(size_t old_list, int64_t snapshots, size_t our_list) const {
    if (our_list >= view_.lists.size() ||
        SizeOf(view_.lists[our_list]->snapshots()) < snapshots)
      return false;
    const int64_t least =
        std::max<int64_t>(snapshots - (saved_.snapshots - state_.snapshots), 0);
    for (int64_t begun = snapshots; begun >= least; --begun) {
      if (IdentityOf(absl::MakeConstSpan(&view_.lists[our_list], 1), begun) ==
          std::pair(identities_[old_list], begun))
        return true;
    }
    return false;
  }

  ListMembers SavedMembers(size_t old_list) const {
    return old_list < state_.members.size() ? state_.members[old_list]
                                            : ListMembers();
  }

  bool Has(size_t our_list, const ListMember& member) const {
    return absl::c_any_of(view_.lists[our_list]->snapshots(),
                          [&](const auto& snapshot) {
                            return snapshot->identity() == member.identity;
                          });
  }

  // Whether a list that was finished has any of its snapshots still.
  bool Overlaps(size_t old_list, int64_t snapshots, size_t our_list) const {
    const ListMembers members = SavedMembers(old_list);
    return our_list < view_.lists.size() && SizeOf(members) == snapshots &&
           absl::c_any_of(
               members,
               [&](const ListMember& member) { return Has(our_list, member); });
  }

  // Without a mix, the steps other than the lists are left to CheckState.
  bool Matches(size_t old, size_t now) const {
    const Steps &before = saved_.sources[old].steps,
                &after = ours_.sources[now].steps;
    if (!ours_.mix.empty() && before.size() != after.size()) return false;
    for (size_t i = 0, list = 0; i < before.size(); ++i) {
      if (const int64_t snapshots = SnapshotsIn(before[i])) {
        const size_t old_list = saved_.sources[old].first_list + list,
                     our_list = ours_.sources[now].first_list + list;
        if (i >= after.size() || !SnapshotsIn(after[i]) ||
            !(Begins(old_list, snapshots, our_list) ||
              Overlaps(old_list, snapshots, our_list)))
          return false;
        ++list;
      } else if (!ours_.mix.empty() && before[i] != after[i]) {
        return false;
      }
    }
    return true;
  }

  absl::Status CheckRemoval(size_t old, const std::vector<int>& from,
                            bool in_stream) const {
    const std::string& first = firsts_[saved_.sources[old].first_list];
    for (size_t now = 0; now < from.size(); ++now) {
      const SnapshotList& list = *view_.lists[ours_.sources[now].first_list];
      for (size_t i = 0; from[now] < 0 && i < list.snapshots().size(); ++i) {
        if (SnapshotIdentity(list, i) != first) continue;
        return CannotChange(absl::StrCat(
            "dataset ", now, " of the mix reads ", list.snapshots()[i]->root(),
            " as before, but would start again, since it has other steps or "
            "rows. Build it as it was."));
      }
    }
    if (!in_stream) return absl::OkStatus();
    return CannotChange(
        absl::StrCat("dataset ", old,
                     " is no longer in the mix, and its rows may still be in a "
                     "buffer. Keep it, with the weight 0."));
  }

  // Earlier lists can no longer be told as the start of ours.
  void NameMembers(size_t old_list, size_t our_list,
                   ListHistory* history) const {
    for (EarlierList& then : *history) {
      if (then.members.empty()) {
        then.members = SavedMembers(old_list);
        then.members.resize(
            std::min<int64_t>(then.members.size(), then.snapshots));
      }
      for (ListMember& member : then.members) {
        if (member.gone_from == ListMember::kStays && !Has(our_list, member))
          member.gone_from = kUnsettled;
      }
    }
  }

  Steps WithOurLists(size_t old, size_t now) {
    Steps steps = saved_.sources[old].steps;
    size_t old_list = saved_.sources[old].first_list,
           our_list = ours_.sources[now].first_list;
    for (size_t i = 0; i < steps.size(); ++i) {
      const int64_t snapshots = SnapshotsIn(steps[i]);
      if (!snapshots) continue;
      ListHistory& history = changes_.lists[our_list];
      if (old_list < state_.changes.lists.size())
        history = state_.changes.lists[old_list];
      steps[i] = ours_.sources[now].steps[i];
      const bool has_only_grown = Begins(old_list, snapshots, our_list);
      const bool is_unsettled =
          !history.empty() && history.back().until == kUnsettled;
      if ((!has_only_grown || SnapshotsIn(steps[i]) > snapshots) &&
          !is_unsettled)
        history.push_back({snapshots, kUnsettled});
      if (!has_only_grown) NameMembers(old_list, our_list, &history);
      ++old_list, ++our_list;
    }
    return steps;
  }

  absl::Status RewriteMix(const std::vector<int>& from, bool in_stream,
                          IteratorState* state) {
    const auto in_our_order = [&](const std::vector<int64_t>& old) {
      std::vector<int64_t> now;
      for (const int source : from)
        now.push_back(source >= 0 && source < SizeOf(old) ? old[source] : 0);
      return now;
    };
    std::vector<int> unmoved(saved_.sources.size());
    absl::c_iota(unmoved, 0);
    changes_.mix = state_.changes.mix;
    if (saved_.mix == ours_.mix && from == unmoved) return absl::OkStatus();
    if (!in_stream) {
      state->origin = state_.at;
      state->starts = in_our_order(state_.taken);
      return absl::OkStatus();
    }
    // The schedule depends on the sources' order, which must so be kept.
    if (from.size() < unmoved.size() ||
        !std::equal(unmoved.begin(), unmoved.end(), from.begin())) {
      return CannotChange(
          "the datasets of the mix have other places. Keep their order, and "
          "add new ones at the end.");
    }
    if (view_.root->extent().complete &&
        view_.root->extent().count < kEndless) {
      return CannotChange(
          "a mix that has a buffer after it can change only if each of its "
          "datasets has `repeat()`.");
    }
    MixHistory& history = changes_.mix;
    if (history.until != kUnsettled)
      history = {Join(history.phases, history.until, *PhasesIn(saved_.mix)),
                 kUnsettled};
    for (MixPhase& phase : history.phases)
      phase.quotas = in_our_order(phase.quotas);
    return absl::OkStatus();
  }

  const View& view_;
  const IteratorState state_;
  const DividedSteps saved_, ours_;
  Steps identities_,
      firsts_;  // Of the saved lists, and of their first snapshots.
  ViewChanges changes_;
};

}  // namespace

absl::Status AcceptChanges(View& view, bool in_stream, IteratorState* state) {
  view.root->Refresh().IgnoreError();  // CheckState reports what matters.
  return Matching(view, *state).Rewrite(in_stream, state);
}

absl::Status ApplyChanges(const ViewChanges& changes, View* view) {
  const bool has_grown =
      !absl::c_all_of(changes.lists, std::mem_fn(&ListHistory::empty));
  if (has_grown || !view->histories->empty()) {
    TFSNAP_ASSIGN(View changed, view->with_histories(changes.lists));
    TFSNAP_TRY(changed.root->Refresh());
    *view = std::move(changed);
  }
  if (changes.mix.phases.empty()) return absl::OkStatus();
  if (!view->top_mix ||
      changes.mix.phases[0].quotas.size() != view->top_mix->starts().size()) {
    return InvalidArgument(
        "The \"changes\" in the iterator's state do not fit this dataset.");
  }
  view->top_mix->SetHistory(changes.mix);
  return absl::OkStatus();
}

ViewChanges ChangesOf(const View& view) {
  return {*view.histories,
          view.top_mix ? view.top_mix->history() : MixHistory()};
}

}  // namespace tfsnap
