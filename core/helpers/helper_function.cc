#include "core/helpers/helper_function.h"

#include <poll.h>

#include <algorithm>

#include "core/base/host_limits.h"
#include "core/write/element_encoder.h"

namespace tfsnap {

namespace {

constexpr absl::Duration kPollStep = absl::Milliseconds(50);
// A helper's imports are no part of a call, and may take long on a busy host.
constexpr absl::Duration kLeastToStart = absl::Minutes(5);
// Calls that nobody wants get so long to end, which spares starting a helper.
constexpr absl::Duration kGrace = absl::Milliseconds(250);

absl::Status ErrorIn(const HelperMessage& message) {
  ByteReader in(message.body());
  const auto code = static_cast<absl::StatusCode>(in.Fixed<int64_t>());
  return absl::Status(code, in.rest());
}

void PutSized(absl::string_view bytes, std::string* out) {
  PutFixed(out, static_cast<int64_t>(bytes.size()));
  out->append(bytes.data(), bytes.size());
}

}  // namespace

HelperTeam::HelperTeam(HelperProgram program, int most)
    : program_(std::move(program)), most_(most > 0 ? most : UsableCores()) {}

HelperTeam::Members& HelperTeam::members() {
  std::lock_guard lock(members_mu_);
  if (!members_.is_here()) members_.emplace();
  return *members_;
}

absl::StatusOr<std::unique_ptr<Helper>> HelperTeam::Borrow() {
  Members& team = members();
  std::unique_ptr<Helper> helper;
  TFSNAP_TRY(WaitInSteps([&](auto step) {
    std::unique_lock lock(team.mu);
    if (!team.given_back.wait_for(lock, step,
                                  [&] { return team.lent < most_; }))
      return false;
    ++team.lent;
    if (!team.idle.empty()) {
      helper = std::move(team.idle.back());
      team.idle.pop_back();
    }
    return true;
  }));
  if (helper) return helper;
  auto started = Helper::Start(program_);
  if (!started.ok()) GiveBack(nullptr);
  return started;
}

void HelperTeam::GiveBack(std::unique_ptr<Helper> helper) {
  Members& team = members();
  std::lock_guard lock(team.mu);
  if (helper) team.idle.push_back(std::move(helper));
  --team.lent;
  team.given_back.notify_one();
}

HelperFunction::HelperFunction(std::shared_ptr<HelperTeam> team,
                               Options options)
    : Function(options.arguments, options.layout.size()),
      team_(std::move(team)),
      options_(std::move(options)) {}

void HelperFunction::Run(absl::Span<Call> calls) {
  absl::Status status;
  // One death may be chance, as when the system runs short of memory.
  for (const Call* died_on = nullptr; status.ok() && !calls.empty();) {
    auto helper = team_->Borrow();
    if (status = helper.status(); !status.ok()) break;
    status = Exchange(**helper, &calls);
    if ((*helper)->is_lost()) {
      const std::string how = (*helper)->End();
      if (std::exchange(died_on, calls.data()) == calls.data()) {
        status = absl::AbortedError(absl::StrCat(
            "its process has ended twice, the last time ", how,
            ". Look for a crash in the function, or a lack of memory."));
      } else {
        Log(Severity::kWarning) << "A Python helper has ended " << how
                                << ", and tfsnap starts another.";
      }
    }
    team_->GiveBack(calls.empty() ? *std::move(helper) : nullptr);
  }
  for (Call& call : calls) call.status = Passing(status);
}

absl::StatusOr<std::string> HelperFunction::RequestFor(
    absl::Span<const Call> calls) const {
  std::string request;
  PutFixed(&request, static_cast<int64_t>(calls.size()));
  PutSized(options_.setting, &request);
  EncodedElement encoded;
  for (const Call& call : calls) {
    TFSNAP_TRY(encoded.Encode(call.arguments));
    PutSized(encoded.bytes(), &request);
  }
  return request;
}

absl::Status HelperFunction::Exchange(Helper& helper,
                                      absl::Span<Call>* calls) const {
  TFSNAP_ASSIGN(std::string request, RequestFor(*calls));
  helper.Ask(std::move(request));
  CtrlC ctrl_c;
  absl::Time checked = timing::Now();
  absl::Status unwanted;
  // Steps are counted, and not time, which also passes while we are stopped.
  absl::Duration waited;
  while (!calls->empty() && !helper.is_lost()) {
    if (std::optional<HelperMessage> message = helper.Exchange()) {
      waited = absl::ZeroDuration();
      const HelperMessage::Kind kind = message->head.kind;
      if (kind == HelperMessage::kFailure) return ErrorIn(*message);
      if (kind == HelperMessage::kNextInput) continue;  // It has started.
      Call& call = calls->front();
      call.status = kind == HelperMessage::kRows
                        ? TakeResults(*std::move(message), &call.results)
                        : ErrorIn(*message);
      calls->remove_prefix(1);
      continue;
    }
    pollfd awaited = helper.Awaited();
    if (helper.is_lost()) break;
    const bool is_silent =
        poll(&awaited, 1, absl::ToInt64Milliseconds(kPollStep)) == 0;
    const absl::Time now = timing::Now();
    if (unwanted.ok() && now - checked >= kPollStep) {
      checked = now;
      unwanted = ctrl_c.Check();
    }
    if (!unwanted.ok() && now - checked > kGrace) return unwanted;
    if (!is_silent) continue;
    const absl::Duration limit =
        helper.has_spoken() ? options_.timeout
                            : std::max(options_.timeout, kLeastToStart);
    if ((waited += kPollStep) < limit) continue;
    helper.PrintStack();
    return absl::DeadlineExceededError(absl::StrCat(
        "it has not returned within ", absl::FormatDuration(limit),
        ". Standard error shows where it was. Mend that, or raise `timeout`."));
  }
  return absl::OkStatus();
}

absl::Status HelperFunction::TakeResults(HelperMessage message,
                                         Arrays* results) const {
  SentRows rows;
  TFSNAP_TRY(rows.Open(std::move(message), options_.layout));
  return rows.Next(results).status();
}

}  // namespace tfsnap
