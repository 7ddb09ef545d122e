#include "kernels/migrations/old_state.h"

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/stream/pooling_stage.h"
#include "kernels/migrations/keys.h"

namespace tfsnap {
namespace {

// These states did not say where a view ends.
std::string WithEndsOfViews(std::string_view saved, const Stream& stream) {
  std::vector<std::string> steps = absl::StrSplit(saved, ',');
  const std::vector<std::string>& ours = stream.steps().steps;
  for (size_t i = 0; i < ours.size(); ++i) {
    if (ours[i] != "items") continue;
    // A sole view may have had other sources, which come first.
    const size_t after = ours.size() - 1 - i;
    const size_t at = stream.view_stages().size() > 1
                          ? i
                          : steps.size() - std::min(after, steps.size());
    steps.insert(steps.begin() + std::min(at, steps.size()), "items");
  }
  return absl::StrJoin(steps, ",");
}

// In a bookmark of version 2, each stage that may look ahead wrote a count, and
// the elements that it had taken. A view and a shuffle wrote their own passes.
void ReadOldStages(Run& run, Stage& top, BookmarkReader* in) {
  Passes& passes = run.passes();
  // A shuffle began its input's pass only for its first element. Until then,
  // the stages before it had nothing but their counts.
  std::map<Stage*, std::pair<int, StepPasses>> counts;
  std::set<Stage*> waiting, not_begun;
  std::vector<ViewStage*> at_start;
  top.ForEach([&](Stage& stage) {
    const auto is = [&](std::initializer_list<const char*> names) {
      return absl::c_linear_search(names, stage.name);
    };
    const auto read_taken = [&] {
      in->Get();
      std::vector<Ref> refs;
      for (size_t n = in->GetCount(); n > 0 && in->ok(); --n)
        refs.push_back(stage.input().RestoreRef(in));
      stage.input().Return(refs);
    };
    if (auto* view = dynamic_cast<ViewStage*>(&stage)) {
      const int64_t next = in->GetBelow(kEndless),
                    pass = in->GetBelow(kEndless),
                    item = in->GetBelow(kEndless);
      counts[view] = {view->slot(), {next, next}};
      passes.Adopt(view->slot(), {pass, pass + 1});
      return pass || item ? view->Seek({pass}, item) : at_start.push_back(view);
    }
    if (is({"shuffle"})) {
      ChoosingSteps steps;
      stage.Describe(&steps);
      const int64_t next = in->GetBelow(kEndless), seed = in->Get(),
                    seed2 = in->Get();
      passes.Adopt(steps.slots[0],
                   {std::max<int64_t>(next - 1, 0), next, {seed, seed2}});
      counts[&stage] = {steps.slots[0], {next, next, {seed, seed2}}};
      BookmarkReader ahead = *in;
      if (ahead.Get(), ahead.Get(), ahead.Get() == 0) {
        waiting.insert(&stage);
        stage.input().ForEach(
            [&](Stage& before) { not_begun.insert(&before); });
      }
      return stage.Restore(in);
    }
    if (auto* keys = dynamic_cast<OldKeys*>(&stage))
      return keys->RestoreOld(in);
    // A last map that only served the hosts of that run may be missing.
    if (is({"map"}) && in->at_end()) return;
    if (is({"map", "filter", "buckets", "unbatch"})) read_taken();
    stage.Restore(in);
    if (auto* pooling = dynamic_cast<PoolingStage*>(&stage)) {
      pooling->KeepPoolsWhole();
      read_taken();
    }
  });
  for (const auto& [stage, count] : counts) {
    if (not_begun.count(stage)) passes.Adopt(count.first, count.second);
  }
  for (ViewStage* view : at_start) {
    if (!not_begun.count(view)) view->Seek({0}, 0);
  }
  for (Stage* shuffle : waiting) {
    if (!not_begun.count(shuffle)) shuffle->input().Start();
  }
  // The last map may also be one too many.
  if (!in->at_end() && (in->Get(), in->Get() != 0)) in->Fail();
}

absl::Status GoToStep(Stream& stream, int64_t steps, int64_t elements) {
  if (ViewElements* view = stream.sole_view()) {
    Place place = stream.place();
    view->cursor().SeekItems(view->pass(), steps, kEndless);
    place.examples = view->position();
    place.elements = steps;
    stream.Rewind(place);
    return absl::OkStatus();
  }
  for (Ref ref; elements < steps;) {
    const Outcome outcome = stream.Next(&ref);
    if (outcome == Outcome::kEnd) break;
    if (outcome == Outcome::kNotYet || outcome == Outcome::kFailed)
      return absl::UnavailableError(
          "The rows before the checkpoint's place cannot be read yet. Restore "
          "it again.");
    elements += outcome == Outcome::kElement && ref.examples > 0;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<IteratorState> ReadAnyState(
    tensorflow::data::IteratorContext* ctx,
    std::shared_ptr<const GraphProgram> program, std::string_view text,
    RestorePolicy policy) {
  IteratorState::Fields fields = IteratorState::FieldsOf(text);
  if (fields["version"] != "1" && fields["version"] != "2")
    return IteratorState::Parse(fields);
  // `distribute` counted steps, and not examples.
  int64_t steps = -1;
  if (fields.count("steps") && !absl::SimpleAtoi(fields["steps"], &steps))
    steps = 0;
  const bool may_buffer =
      fields["consumed"] == "0" && !absl::EndsWith(fields["hosts"], " 1");
  fields["version"] = "3";
  fields["part"] = fields["row"];
  fields["elements"] = fields["last"] = "0";
  fields.try_emplace("ended", "0");
  if (!may_buffer) fields["hosts"] = "";
  TFSNAP_ASSIGN(IteratorState state, IteratorState::Parse(fields));

  TFSNAP_ASSIGN(const auto run, CreateRun(ctx, program));
  Stream& stream = run->stream();
  state.view = WithEndsOfViews(state.view, stream);
  if (stream.sole_view()) {
    if (!state.bookmark.empty())
      return FailedPrecondition(
          "The iterator's state is from a dataset with other steps.");
    state.passes.resize(absl::c_count(state.view, ',') + 1);
    state.passes.back() = {state.epoch, state.epoch + 1};
  }
  int64_t elements = 0;
  const auto read = [&](Stage& top, BookmarkReader* in) {
    ReadOldStages(*run, top, in);
    elements = stream.place().elements;
    if (steps >= 0) state.examples = stream.place().examples;
  };
  TFSNAP_TRY(stream.Restore(&state, policy, read));
  if (steps >= 0) TFSNAP_TRY(GoToStep(stream, steps, elements));
  IteratorState converted;
  stream.Save(stream.place(), &converted);
  TFSNAP_TRY(stream.Describe(&converted).status());
  converted.hosts = state.hosts;
  converted.ended = state.ended;
  return converted;
}

}  // namespace tfsnap
