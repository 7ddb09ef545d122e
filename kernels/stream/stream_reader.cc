#include "kernels/stream/stream_reader.h"

#include "kernels/common/timing.h"
#include "tensorflow/core/profiler/lib/traceme.h"

namespace tfsnap {
namespace {

constexpr int64_t kGroupNanoseconds = 1'000'000, kMostGroupBytes = 512 << 10;
constexpr absl::Duration kLongestPlan = absl::Milliseconds(50);

}  // namespace

absl::Status StreamReader::Begin(
    const std::function<absl::Status(Stream&)>& move) {
  std::lock_guard lock(plan_mu_);
  const absl::Status status = move(*stream_);
  place_ = stream_->place();
  return status;
}

absl::Status StreamReader::Save(ViewState* state) {
  state->position = place_.position;
  if (place_.bookmark) state->bookmark = *place_.bookmark;
  if (described_) return absl::OkStatus();
  TFSNAP_ASSIGN(const auto lock, LockToSave());
  TFSNAP_ASSIGN(described_, stream_->Describe(state));
  return absl::OkStatus();
}

bool StreamReader::ReadsWait() {
  return absl::c_any_of(stream_->view_stages(), [](ViewStage* reading) {
    return reading->loader().ReadsWait();
  });
}

std::shared_ptr<ReadAhead::Group> StreamReader::Plan(size_t most,
                                                     bool awaited) {
  // After an error that may pass, it is for the consumer to try again.
  if (at_end_ || (failing_ && !awaited)) return nullptr;
  tsl::profiler::TraceMe trace("TfsnapStream::Choose");
  most = std::clamp<int64_t>(std::min(kGroupNanoseconds / element_nanoseconds_,
                                      kMostGroupBytes / element_bytes_),
                             1, context_.looks_ahead ? most : 1);
  auto group = std::make_shared<Results>();
  context_.deadline = timing::Now() + kLongestPlan;
  Got got = Got::kElement;
  while (group->each.size() < most && got == Got::kElement) {
    context_.awaited = awaited && group->each.empty();
    Ref ref;
    got = stream_->Next(&ref);
    if (got == Got::kElement && sharing_.total <= 1) {
      group->each.push_back({{std::move(ref)}, stream_->place()});
    } else if (got == Got::kElement) {
      for (Sharing::Share& share : sharing_.Divide(std::move(ref))) {
        group->each.push_back({std::move(share), stream_->place()});
      }
    } else if (got == Got::kLost ||
               (got == Got::kFailed && Errand::Check().ok())) {
      group->each.push_back({{}, stream_->place(), context_.error});
    }
  }
  at_end_ = got == Got::kEnd;
  failing_ = got == Got::kFailed;
  group->bytes = group->each.size() * element_bytes_;
  // An empty group lets the consumer see to Ctrl-C during a long search.
  const bool searching =
      got == Got::kNotYet && !context_.starved && context_.OutOfTime();
  return group->each.empty() && !searching ? nullptr : group;
}

void StreamReader::ComputeOne(Result& result) {
  auto tensors = sharing_.Compute(stream_->top(), result.share);
  result.status = tensors.status();
  if (tensors.ok()) result.tensors = *std::move(tensors);
}

// Single rows are computed as one table, so that a function can take them all.
bool StreamReader::ComputeTogether(std::vector<Result>& results) {
  Stage& top = stream_->top();
  if (results.size() < 2 || top.GivesGroups()) return false;
  std::vector<Ref> refs;
  for (const Result& result : results) {
    if (!result.share.ref.origin || result.share.ref.examples > 1) return false;
    refs.push_back(result.share.ref);
  }
  const auto table = top.Compute(refs, Request::All(top.columns()));
  for (size_t i = 0; table.ok() && i < results.size(); ++i) {
    auto tensors = TensorsOf(*table, i);
    if (!tensors.ok()) return false;
    results[i].tensors = *std::move(tensors);
  }
  return table.ok();
}

void StreamReader::Compute(Group* group) {
  tsl::profiler::TraceMe trace("TfsnapStream::Compute");
  std::vector<Result>& results = static_cast<Results*>(group)->each;
  if (results.empty()) return;
  const int64_t start = absl::ToUnixNanos(timing::Now());
  const bool together = ComputeTogether(results);
  int64_t bytes = 0;
  for (Result& result : results) {
    if (!together && result.has_element()) ComputeOne(result);
    if (result.status.ok()) result.share = {};  // Lets go of the reads.
    for (const Tensor& tensor : result.tensors) bytes += tensor.TotalBytes();
  }
  element_nanoseconds_ =
      std::max<int64_t>((absl::ToUnixNanos(timing::Now()) - start) /
                            static_cast<int64_t>(results.size()),
                        1);
  element_bytes_ = bytes / results.size() + 1;
}

absl::Status StreamReader::Await(tensorflow::CancellationManager* cancellation,
                                 bool* at_end) {
  std::unique_lock lock(plan_mu_);
  *at_end = at_end_;
  ViewStage* const starved = context_.starved;
  lock.unlock();
  if (*at_end || !starved) return absl::OkStatus();
  return Wait(starved->reader().timeout(), cancellation, [&] {
    std::lock_guard lock(plan_mu_);
    return starved->view().Poll([&] { return HasGroup() || starved->Ready(); });
  });
}

absl::Status StreamReader::Next(tensorflow::CancellationManager* cancellation,
                                std::vector<Tensor>* out, bool* end) {
  *end = false;
  for (std::optional<CtrlC> ctrl_c;
       !current_ || next_result_ == current_->each.size();) {
    auto taken = Take(cancellation);
    has_raised_ |= !taken.ok();
    TFSNAP_ASSIGN(auto group, std::move(taken));
    if ((*end = !group)) {
      std::lock_guard lock(plan_mu_);
      place_ = stream_->place();
      return absl::OkStatus();
    }
    current_ = std::static_pointer_cast<Results>(std::move(group));
    next_result_ = 0;
    if (!current_->each.empty()) break;
    if (!ctrl_c) ctrl_c.emplace();
    TFSNAP_TRY(ctrl_c->Check());
    if (cancellation && cancellation->IsCancelled()) {
      return absl::CancelledError(
          "The search for the next element was cancelled.");
    }
  }
  Result& result = current_->each[next_result_];
  // An error that may pass costs nothing: the next call tries the element
  // again. Elements that were computed ahead may have met the same error.
  const auto may_pass = [&] {
    return result.has_element() && MayPass(result.status);
  };
  if (has_raised_ && may_pass()) ComputeOne(result);
  if (may_pass()) {
    has_raised_ = true;
    return result.status;
  }
  ++next_result_;
  place_ = std::move(result.after);
  *out = std::move(result.tensors);
  return result.status;
}

}  // namespace tfsnap
