#include "core/stream/element_function.h"

#include "absl/algorithm/container.h"
#include "core/base/size_of.h"

namespace tfsnap {

ElementFunction::ElementFunction(Arguments& arguments, int input_columns)
    : functions_(*arguments.context()->functions),
      passes_(arguments.context()->passes),
      input_columns_(input_columns),
      slot_(arguments.Slot(/*optional=*/true)),
      draws_(arguments.Ints(0)) {
  if (!arguments.Check(draws_.size() % 2 == 0 &&
                       (slot_ >= 0 || draws_.empty())))
    return;
  const int64_t threads = arguments.Int(0), most = functions_.most_threads();
  threads_ = threads ? std::min(threads, most) : most;
  single_ = ParseFunction(arguments, /*side_by_side=*/threads_ > 1);
  used_ = arguments.Ints(0, input_columns - 1);
  sources_ = arguments.Ints(-1, input_columns - 1);
  arguments.Check(single_ && single_->results == results() &&
                  single_->arguments ==
                      input_columns + static_cast<int>(draws_.size() / 2));
  forms_.resize(arguments.Int(0, 2));
  for (Form& form : forms_) {
    form.function = ParseFunction(arguments, /*side_by_side=*/false);
    form.valued = arguments.Ints(0, input_columns - 1);
    form.measured = arguments.Ints(0, input_columns - 1);
    arguments.Check(form.function &&
                    form.function->results >= absl::c_count(sources_, -1) &&
                    form.function->arguments == 1 + SizeOf(form.valued) +
                                                    SizeOf(form.measured) +
                                                    SizeOf(draws_) / 2);
    for (const auto* columns : {&form.valued, &form.measured}) {
      for (const int64_t c : *columns)
        arguments.Check(absl::c_linear_search(used_, c));
    }
  }
}

std::shared_ptr<Function> ElementFunction::ParseFunction(Arguments& arguments,
                                                         bool side_by_side) {
  const int number = arguments.Int(0, functions_.size() - 1);
  const auto& places = arguments.context()->program.places;
  if (!single_ && number >= 0 && number < SizeOf(places))
    place_ = places[number];
  Arrays captured = arguments.ArrayInputs();
  if (!arguments.ok()) return nullptr;
  return functions_.Get(number, std::move(captured), side_by_side);
}

absl::StatusOr<Table> ElementFunction::Apply(
    Stage& input, Refs refs, const Request& request,
    std::vector<absl::Status>* errors) {
  Request needed{std::vector<bool>(input_columns_), request.peek};
  bool runs = !request.peek;
  for (int r = 0; r < results(); ++r) {
    if (!request.wanted[r]) continue;
    if (sources_[r] < 0) runs = true;
    if (sources_[r] >= 0) needed.wanted[sources_[r]] = true;
  }
  for (size_t i = 0; runs && i < used_.size(); ++i)
    needed.wanted[used_[i]] = true;
  needed.shapes_only = request.shapes_only && !runs;
  TFSNAP_ASSIGN(const Table in, input.Compute(refs, needed));

  Table out(results());
  if (errors) errors->assign(refs.size(), absl::OkStatus());
  // Whatever goes wrong with these, single calls then give stock's results and
  // errors.
  const auto succeeds = [&](const Form& form) {
    const absl::Status status = CallBatched(form, input, refs, in, &out);
    if (!status.ok() && &form == &forms_.back())
      StepTimes::NoteSetback(status.message());
    return status.ok();
  };
  if (runs && absl::c_none_of(forms_, succeeds)) {
    TFSNAP_TRY(CallEach(input, refs, in, &out, errors));
  }
  for (int r = 0; r < results(); ++r) {
    if (sources_[r] >= 0 && request.wanted[r]) out[r] = in[sources_[r]];
  }
  return out;
}

absl::Status ElementFunction::CallBatched(const Form& form, const Stage& input,
                                          Refs refs, const Table& in,
                                          Table* out) const {
  const int64_t count = refs.size();
  Function::Call call;
  Arrays& arguments = call.arguments;
  arguments.push_back(Int64Scalar(count));
  for (const int64_t c : form.valued) {
    const bool may_be_uneven = absl::c_linear_search(form.measured, c);
    TFSNAP_ASSIGN(arguments.emplace_back(),
                  may_be_uneven ? in[c].EndToEnd() : in[c].Stack(c));
  }
  for (const int64_t c : form.measured) {
    TFSNAP_ASSIGN(arguments.emplace_back(), in[c].Shapes());
  }
  const size_t first_seeds = arguments.size(), draws = draws_.size() / 2;
  for (size_t d = 0; d < draws; ++d) {
    TFSNAP_ASSIGN(arguments.emplace_back(),
                  NewArray(DType::kInt64, {count, 2}));
  }
  for (int64_t i = 0; draws > 0 && i < count; ++i) {
    const Key key = input.KeyOf(refs[i]);
    for (size_t d = 0; d < draws; ++d)
      absl::c_copy(SeedFor(d, key),
                   arguments[first_seeds + d].as<int64_t>() + 2 * i);
  }
  form.function->Run({&call, 1});
  TFSNAP_TRY(call.status);

  const size_t computed = absl::c_count(sources_, -1);
  for (size_t r = 0, next = 0; r < sources_.size(); ++r) {
    if (sources_[r] >= 0) continue;
    Array& result = call.results[next];
    const size_t shapes = computed + next++;
    if (shapes < call.results.size() &&
        call.results[shapes].shape.rank() == 2) {
      TFSNAP_ASSIGN(
          (*out)[r],
          result.dtype == DType::kVariant
              ? Values::OfSparse(std::move(result), call.results[shapes])
              : Values::OfUneven(std::move(result), call.results[shapes]));
    } else {
      (*out)[r] = result.shape.empty() ? Values() : Values(std::move(result));
    }
    if ((*out)[r].size() != count)
      return InvalidArgument("A result has another number of rows.");
  }
  return absl::OkStatus();
}

std::array<int64_t, 2> ElementFunction::SeedFor(size_t draw,
                                                const Key& key) const {
  const StepPasses& slot = passes_[slot_];
  const int64_t root = draws_[2 * draw], salt = draws_[2 * draw + 1];
  const uint64_t own = root < SizeOf(slot.seeds) ? slot.seeds[root] : 0;
  SeedPair seed = {Hash(own, slot.first + key.pass), key.InPass()};
  if (salt) seed = Salted(seed, salt);
  return {static_cast<int64_t>(seed[0]), static_cast<int64_t>(seed[1])};
}

Arrays ElementFunction::ArgumentsOf(const Table& in, int64_t i,
                                    const Key& key) const {
  Arrays arguments;
  arguments.reserve(single_->arguments);
  arguments.resize(input_columns_);
  for (const int64_t c : used_) arguments[c] = in[c][i];
  for (size_t d = 0; d < draws_.size() / 2; ++d)
    arguments.push_back(Int64Array(SeedFor(d, key), {2}));
  return arguments;
}

absl::Status ElementFunction::WithPlace(const absl::Status& status,
                                        const Stage& input,
                                        const Ref& ref) const {
  if (status.ok() || absl::IsCancelled(status) || place_.empty()) return status;
  const Key key = input.KeyOf(ref);
  const std::string where =
      key.file ? absl::StrCat(" at byte ", key.index, " of ", *key.file)
               : absl::StrCat(" ", key.index, " of its snapshot");
  const absl::Status placed(
      status.code(), absl::StrCat(place_, where, ": ", status.message()));
  return MayPass(status) ? Passing(placed) : placed;
}

absl::Status ElementFunction::CallEach(const Stage& input, Refs refs,
                                       const Table& in, Table* out,
                                       std::vector<absl::Status>* errors) {
  const int64_t count = refs.size();
  std::vector<Arrays> cells(results());
  for (int r = 0; r < results(); ++r)
    cells[r].resize(sources_[r] < 0 ? count : 0);
  std::vector<absl::Status> statuses(count);
  // The first error that may pass is all that the caller gets.
  std::atomic<int64_t> last_wanted{count};
  const auto call_some = [&](int64_t first, int64_t end) {
    if (first > last_wanted) return;
    absl::InlinedVector<Function::Call, 1> calls(end - first);
    for (int64_t i = first; i < end; ++i) {
      calls[i - first].arguments =
          ArgumentsOf(in, i, draws_.empty() ? Key() : input.KeyOf(refs[i]));
    }
    single_->Run(absl::MakeSpan(calls));
    for (int64_t i = first; i < end; ++i) {
      Function::Call& call = calls[i - first];
      statuses[i] = WithPlace(call.status, input, refs[i]);
      if (!call.status.ok() && MayPass(call.status)) last_wanted = first;
      for (int r = 0; call.status.ok() && r < results(); ++r) {
        if (sources_[r] < 0) cells[r][i] = std::move(call.results[r]);
      }
    }
  };
  sharing_.Run(count, threads_, single_->most_calls(), functions_.pool(),
               call_some);
  for (const absl::Status& status : statuses) {
    if (!errors || MayPass(status)) TFSNAP_TRY(status);
  }
  if (errors) *errors = std::move(statuses);
  for (int r = 0; r < results(); ++r) (*out)[r] = Values(std::move(cells[r]));
  return absl::OkStatus();
}

}  // namespace tfsnap
