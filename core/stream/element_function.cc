#include "core/stream/element_function.h"

#include "absl/algorithm/container.h"
#include "core/base/size_of.h"
#include "core/base/timing.h"

namespace tfsnap {
namespace {

// Less work than this is not worth waking other threads.
constexpr int64_t kSharedWorkNanoseconds = 2'000'000;

}  // namespace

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
  if (!arguments.Flag()) return;
  batched_ = ParseFunction(arguments, /*side_by_side=*/false);
  stacked_ = arguments.Ints(0, input_columns - 1);
  measured_ = arguments.Ints(0, input_columns - 1);
  arguments.Check(batched_ && batched_->results >= absl::c_count(sources_, -1));
  for (const auto* columns : {&stacked_, &measured_}) {
    for (const int64_t c : *columns)
      arguments.Check(absl::c_linear_search(used_, c));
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
  if (runs && !TryBatched(in, refs.size(), &out)) {
    TFSNAP_TRY(CallEach(input, refs, in, &out, errors));
  }
  for (int r = 0; r < results(); ++r) {
    if (sources_[r] >= 0 && request.wanted[r]) out[r] = in[sources_[r]];
  }
  return out;
}

// Whatever goes wrong here, single calls then give stock's results and errors.
bool ElementFunction::TryBatched(const Table& in, int64_t count, Table* out) {
  if (!batched_) return false;
  Function::Call call;
  call.arguments.push_back(Int64Scalar(count));
  for (const auto* columns : {&stacked_, &measured_}) {
    for (const int64_t c : *columns) {
      auto tensor = columns == &stacked_ ? in[c].Stack(c) : in[c].Shapes();
      if (!tensor.ok()) return false;
      call.arguments.push_back(*std::move(tensor));
    }
  }
  batched_->Run({&call, 1});
  if (!call.status.ok()) return false;
  for (int r = 0, next = 0; r < results(); ++r) {
    if (sources_[r] >= 0) continue;
    Array& result = call.results[next++];
    if (result.shape.rank() == 0 || result.shape[0] != count) return false;
    (*out)[r] = Values(std::move(result));
  }
  return true;
}

Arrays ElementFunction::ArgumentsOf(const Table& in, int64_t i,
                                    const Key& key) const {
  Arrays arguments;
  arguments.reserve(single_->arguments);
  arguments.resize(input_columns_);
  for (const int64_t c : used_) arguments[c] = in[c][i];
  for (size_t d = 0; d < draws_.size(); d += 2) {
    const StepPasses& slot = passes_[slot_];
    const uint64_t own =
        draws_[d] < SizeOf(slot.seeds) ? slot.seeds[draws_[d]] : 0;
    SeedPair seed = {Hash(own, slot.first + key.pass), key.InPass()};
    if (draws_[d + 1]) seed = Salted(seed, draws_[d + 1]);
    arguments.push_back(Int64Array(
        {static_cast<int64_t>(seed[0]), static_cast<int64_t>(seed[1])}, {2}));
  }
  return arguments;
}

absl::Status ElementFunction::WithPlace(const absl::Status& status,
                                        const Stage& input,
                                        const Ref& ref) const {
  if (status.ok() || absl::IsCancelled(status) || place_.empty()) return status;
  const absl::Status placed(
      status.code(), absl::StrCat(place_, " ", input.KeyOf(ref).index,
                                  " of its snapshot: ", status.message()));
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
  const int64_t each = call_nanoseconds_.load(std::memory_order_relaxed);
  const bool shares = each < 0 || each * count > kSharedWorkNanoseconds;
  const int threads = shares ? threads_ : 1;
  // Each thread has several runs, so that they all end at about the same time.
  const int64_t size = std::clamp<int64_t>(
      count / (threads > 1 ? 4 * threads : 1), 1, single_->most_calls());
  const int64_t runs = (count + size - 1) / size;
  // The first error that may pass is all that the caller gets.
  std::atomic<int64_t> last_wanted{runs};
  functions_.ForEach(runs, threads, [&](int64_t run) {
    if (run > last_wanted) return;
    const bool timed = run == runs - 1;
    const int64_t start = timed ? absl::ToUnixNanos(timing::Now()) : 0,
                  first = run * size;
    absl::InlinedVector<Function::Call, 1> calls(std::min(size, count - first));
    for (int64_t i = first; i < std::min(first + size, count); ++i) {
      calls[i - first].arguments =
          ArgumentsOf(in, i, draws_.empty() ? Key() : input.KeyOf(refs[i]));
    }
    single_->Run(absl::MakeSpan(calls));
    for (int64_t i = first; i < std::min(first + size, count); ++i) {
      Function::Call& call = calls[i - first];
      statuses[i] = WithPlace(call.status, input, refs[i]);
      if (!call.status.ok() && MayPass(call.status)) last_wanted = run;
      for (int r = 0; call.status.ok() && r < results(); ++r) {
        if (sources_[r] < 0) cells[r][i] = std::move(call.results[r]);
      }
    }
    if (timed)
      call_nanoseconds_ =
          (absl::ToUnixNanos(timing::Now()) - start) / calls.size();
  });
  for (const absl::Status& status : statuses) {
    if (!errors || MayPass(status)) TFSNAP_TRY(status);
  }
  if (errors) *errors = std::move(statuses);
  for (int r = 0; r < results(); ++r) (*out)[r] = Values(std::move(cells[r]));
  return absl::OkStatus();
}

}  // namespace tfsnap
