#include "core/stream/run.h"

#include "core/base/host.h"
#include "core/base/timing.h"

namespace tfsnap {
namespace {

constexpr int64_t kGroupNanoseconds = 1'000'000, kMostGroupBytes = 512 << 10;
constexpr absl::Duration kLongestPlan = absl::Milliseconds(50);

absl::Status OutOfMemory() {
  return absl::ResourceExhaustedError(
      "tfsnap has run out of memory. Use smaller batches, a smaller buffer for "
      "`shuffle`, or fewer tokens for packing.");
}

int64_t BytesIn(const Array& array) {
  int64_t bytes = array.bytes();
  for (int64_t i = array.dtype == DType::kString ? array.shape.count() : 0;
       i-- > 0;)
    bytes += host::StringAt(array.data, i).size();
  return bytes;
}

// Running out of memory may pass, and so costs no element.
template <typename Compute>
auto UnlessOutOfMemory(const Compute& compute) -> decltype(compute()) {
  try {
    return compute();
  } catch (const std::bad_alloc&) {
    return FromReading(OutOfMemory());
  }
}

}  // namespace

Run::Run(std::shared_ptr<const Program> program,
         std::unique_ptr<Functions> functions, int most_threads)
    : ReadAhead({program->ahead == 0
                     ? 0
                     : std::max(ThreadsAhead(most_threads), program->threads),
                 program->in_order, program->ahead}),
      program_(std::move(program)),
      functions_(std::move(functions)),
      context_(*program_) {
  context_.functions = functions_.get();
}

absl::StatusOr<std::shared_ptr<Run>> Run::Create(
    std::shared_ptr<const Program> program,
    std::unique_ptr<Functions> functions, int most_threads) {
  std::shared_ptr<Run> self(
      new Run(std::move(program), std::move(functions), most_threads));
  TFSNAP_ASSIGN(self->stream_, Stream::Create(&self->context_));
  if (self->stream_->sole_view() == &self->stream_->top())
    self->only_stage_ = self->stream_->sole_view();
  return self;
}

Run::~Run() {
  functions_->Cancel();
  Stop();
}

void Run::Start() {
  stream_->Start();
  received_ = stream_->place();
  if (!program_->has_looks) Count();
}

absl::Status Run::Restore(IteratorState state, RestorePolicy policy) {
  TFSNAP_TRY(stream_->Restore(&state, policy));
  received_ = stream_->place();
  ended_ = state.ended;
  context_.passes.Reset(*received_.nexts, HasCounted());
  return absl::OkStatus();
}

bool Run::HasCounted() const {
  return !program_->has_looks || received_.elements >= program_->counts_after ||
         (ended_ && program_->end_counts);
}

void Run::Count() {
  if (!HasCounted()) {
    if (received_.elements == 1 && !std::exchange(has_looked_, true))
      context_.passes.NoteLook();
  } else if (published_ != received_.nexts) {
    context_.passes.Publish(*(published_ = received_.nexts));
  }
}

void Run::HandOut(Place place, bool ended) {
  std::lock_guard lock(loop_mu_);
  if (!program_->reports_back) {
    received_ = std::move(place);
    ended_ = ended;
    Count();
  } else if (ended) {
    end_ = std::move(place);
  } else if (place.part == 0) {
    // A loop need not report every element, and no prefetch is this deep.
    constexpr size_t kMostUnderWay = 4096;
    if (under_way_.size() == kMostUnderWay)
      under_way_.pop_front(), ++before_those_;
    under_way_.push_back(std::move(place));
  }
}

absl::Status Run::Receive(int64_t count, bool ended) {
  std::lock_guard lock(loop_mu_);
  if (count < before_those_) {
    return FailedPrecondition(
        "The input has run too far ahead of the training loop to know its "
        "place. Prefetch fewer batches.");
  }
  for (; before_those_ < count && !under_way_.empty(); ++before_those_) {
    received_ = std::move(under_way_.front());
    under_way_.pop_front();
  }
  if (ended && end_) received_ = *end_;
  ended_ = ended;
  Count();
  return absl::OkStatus();
}

absl::StatusOr<IteratorState> Run::Save() {
  std::unique_lock lock(loop_mu_);
  IteratorState state = described_;
  stream_->Save(received_, &state);
  state.ended = ended_;
  if (is_described_) return state;
  lock.unlock();
  TFSNAP_ASSIGN(const auto plan_lock, LockToSave());
  TFSNAP_ASSIGN(const bool is_final, stream_->Describe(&state));
  lock.lock();
  described_ = state;
  is_described_ = is_final;
  return state;
}

bool Run::ReadsWait() {
  return absl::c_any_of(stream_->view_stages(), [](ViewStage* reading) {
    return reading->loader().ReadsWait();
  });
}

// Where other stages choose, the first ones read ahead themselves.
bool Run::Remote() {
  return stream_->sole_view() && stream_->sole_view()->loader().remote();
}

// A stage that has run out of memory may be in any state, so the run is over.
Outcome Run::Choose(Ref* ref) {
  try {
    if (!is_out_of_memory_) return stream_->Next(ref);
  } catch (const std::bad_alloc&) {
    is_out_of_memory_ = true;
    stream_->top().ForEach([](Stage& stage) { stage.FreeBuffers(); });
  }
  context_.error = OutOfMemory();
  return Outcome::kFailed;
}

std::shared_ptr<ReadAhead::Group> Run::Plan(size_t most, bool awaited) {
  // After an error that may pass, it is for the consumer to try again.
  if (at_end_ || (failing_ && !awaited)) return nullptr;
  const auto trace = host::Trace("TfsnapStream::Choose");
  const bool is_first = most == 1;
  most = std::clamp<int64_t>(std::min(kGroupNanoseconds / element_nanoseconds_,
                                      kMostGroupBytes / element_bytes_),
                             1, program_->ahead < 0 ? most : 1);
  // Many iterators give one batch, and after a restore the trainer is waiting.
  context_.hurries = is_first && !Remote();
  context_.planned_bytes = 0;
  auto group = std::make_shared<Results>();
  context_.deadline = timing::Now() + kLongestPlan;
  Outcome outcome = Outcome::kElement;
  while (group->each.size() < most &&
         context_.planned_bytes < kMostGroupBytes &&
         outcome == Outcome::kElement) {
    context_.awaited = awaited && group->each.empty();
    Ref ref;
    outcome = Choose(&ref);
    if (outcome == Outcome::kElement) {
      group->each.push_back({std::move(ref), stream_->place()});
    } else if (outcome == Outcome::kLost ||
               (outcome == Outcome::kFailed && CancelScope::Check().ok())) {
      group->each.push_back({{}, stream_->place(), context_.error});
    }
  }
  at_end_ = outcome == Outcome::kEnd;
  failing_ = outcome == Outcome::kFailed;
  group->bytes = std::max<int64_t>(group->each.size() * element_bytes_,
                                   context_.planned_bytes);
  // An empty group lets the consumer see to Ctrl-C during a long search.
  const bool searching =
      outcome == Outcome::kNotYet && !context_.starved && context_.OutOfTime();
  return group->each.empty() && !searching ? nullptr : group;
}

void Run::ComputeOne(Result& result) {
  Stage& top = stream_->top();
  const auto compute = [&]() -> absl::StatusOr<Arrays> {
    if (only_stage_) return only_stage_->Consume(result.ref);
    TFSNAP_ASSIGN(const Table table,
                  top.Compute({&result.ref, 1}, Request::All(top.columns())));
    return ArraysOf(table, 0);
  };
  auto tensors = UnlessOutOfMemory(compute);
  result.status = tensors.status();
  if (tensors.ok()) result.tensors = *std::move(tensors);
}

// Single rows are computed as one table, so that a function can take them all.
bool Run::ComputeTogether(std::vector<Result>& results) {
  Stage& top = stream_->top();
  if (results.size() < 2 || !program_->together || only_stage_) return false;
  std::vector<Ref> refs;
  for (const Result& result : results) {
    if (!result.ref.origin) return false;
    refs.push_back(result.ref);
  }
  const auto table = UnlessOutOfMemory(
      [&] { return top.Compute(refs, Request::All(top.columns())); });
  for (size_t i = 0; table.ok() && i < results.size(); ++i) {
    auto tensors = ArraysOf(*table, i);
    if (!tensors.ok()) return false;
    results[i].tensors = *std::move(tensors);
  }
  return table.ok();
}

void Run::Compute(Group* group) {
  const auto trace = host::Trace("TfsnapStream::Compute");
  std::vector<Result>& results = static_cast<Results*>(group)->each;
  if (results.empty()) return;
  const int64_t start = absl::ToUnixNanos(timing::Now());
  const bool together = ComputeTogether(results);
  // After an error that may pass, the rest wait for the consumer to try again.
  absl::Status passing;
  int64_t bytes = 0;
  for (Result& result : results) {
    if (!together && result.ref.origin && passing.ok()) {
      ComputeOne(result);
      if (MayPass(result.status)) passing = result.status;
    } else if (!together && result.ref.origin) {
      result.status = passing;
    }
    if (result.status.ok()) result.ref = {};  // Lets go of the reads.
    for (const Array& tensor : result.tensors) bytes += BytesIn(tensor);
  }
  element_nanoseconds_ =
      std::max<int64_t>((absl::ToUnixNanos(timing::Now()) - start) /
                            static_cast<int64_t>(results.size()),
                        1);
  element_bytes_ = bytes / results.size() + 1;
}

absl::Status Run::Await(IsCancelled is_cancelled, bool* at_end) {
  std::unique_lock lock(plan_mu_);
  *at_end = at_end_;
  ViewStage* const starved = context_.starved;
  lock.unlock();
  if (*at_end || !starved) return absl::OkStatus();
  return Wait(starved->source().timeout, is_cancelled, [&] {
    std::lock_guard lock(plan_mu_);
    return starved->view().Poll([&] { return HasGroup() || starved->Ready(); });
  });
}

absl::Status Run::Next(IsCancelled is_cancelled, Arrays* out, bool* end) {
  *end = false;
  for (std::optional<CtrlC> ctrl_c;
       !current_ || next_result_ == current_->each.size();) {
    auto taken = Take(is_cancelled);
    has_raised_ |= !taken.ok();
    TFSNAP_ASSIGN(auto group, std::move(taken));
    if ((*end = !group)) {
      std::lock_guard lock(plan_mu_);
      HandOut(stream_->place(), /*ended=*/true);
      return absl::OkStatus();
    }
    current_ = std::static_pointer_cast<Results>(std::move(group));
    next_result_ = 0;
    if (!current_->each.empty()) break;
    if (!ctrl_c) ctrl_c.emplace();
    TFSNAP_TRY(ctrl_c->Check());
    if (is_cancelled()) {
      return absl::CancelledError(
          "The search for the next element was cancelled.");
    }
  }
  Result& result = current_->each[next_result_];
  // An error that may pass costs nothing: the next call tries the element
  // again. Elements that were computed ahead may have met the same error.
  const auto may_pass = [&] {
    return result.ref.origin && MayPass(result.status);
  };
  if (may_pass() && only_stage_) {
    const absl::Status status = result.status;
    const bool is_stale =
        std::exchange(has_raised_, false) && absl::IsCancelled(status);
    Rewind([](Cursor& cursor) { cursor.reads().Clear(); });
    return is_stale ? Next(is_cancelled, out, end) : status;
  }
  if (has_raised_ && may_pass()) ComputeOne(result);
  if (may_pass()) {
    has_raised_ = true;
    return result.status;
  }
  ++next_result_;
  // A loop that reports back counts no errors.
  if (result.status.ok() || !program_->reports_back)
    HandOut(std::move(result.after), /*ended=*/false);
  // Later, a thread that works ahead may hold the stream through a read.
  if (!std::exchange(has_given_, true) && !stream_->is_costly_to_describe())
    Save().IgnoreError();
  *out = std::move(result.tensors);
  return result.status;
}

void Run::Rewind(const std::function<void(Cursor&)>& move) {
  std::lock_guard plan_lock(plan_mu_);
  DropGroups();
  current_.reset();
  at_end_ = failing_ = false;
  std::lock_guard lock(loop_mu_);
  Place& handed_out = under_way_.empty() ? received_ : under_way_.back();
  stream_->Rewind(handed_out);
  move(stream_->sole_view()->cursor());
  handed_out.examples = stream_->sole_view()->position();
}

void Run::SeekItems(int64_t pass, int64_t begin, int64_t end) {
  Rewind([&](Cursor& cursor) { cursor.SeekItems(pass, begin, end); });
}

absl::StatusOr<int64_t> Run::Skip(IsCancelled is_cancelled, int64_t count) {
  int64_t skipped = 0;
  bool end = false, seeks = count > 1 && stream_->sole_view();
  while (skipped < count && !end) {
    if (seeks) {
      Rewind([&](Cursor& cursor) {
        const int64_t some = cursor.Skip(count - skipped);
        skipped += some;
        seeks = some > 0 || !cursor.Ready();
      });
      if (skipped == count) break;
    }
    // This waits for more, or finds the end.
    Arrays unused;
    TFSNAP_TRY(Next(is_cancelled, &unused, &end));
    skipped += !end;
  }
  return skipped;
}

}  // namespace tfsnap
