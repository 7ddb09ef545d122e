#include "core/base/interrupts.h"

#include <optional>
#include <utility>

#include "core/base/host.h"

namespace tfsnap {

namespace {

thread_local bool in_background = false;
thread_local CancelScope* scope = nullptr;

absl::Status Interrupted() {
  return absl::CancelledError("Interrupted by Ctrl-C.");
}

}  // namespace

CtrlC::CtrlC() : watch_(in_background ? nullptr : host::WatchSignals()) {}

absl::Status CtrlC::Check() {
  TFSNAP_TRY(CancelScope::Check());
  if (!watch_ || !watch_->EndsWait()) return absl::OkStatus();
  CancelScope::End();
  return Interrupted();
}

InBackground::InBackground(bool set) : before_(in_background) {
  in_background |= set;
}
InBackground::~InBackground() { in_background = before_; }

CancelScope::CancelScope(std::function<bool()> is_unwanted)
    : is_unwanted_(std::move(is_unwanted)),
      outer_(std::exchange(scope, this)) {}
CancelScope::~CancelScope() { scope = outer_; }

absl::Status CancelScope::Check() {
  if (scope && scope->ended_) return Interrupted();
  return scope && scope->is_unwanted_()
             ? absl::CancelledError("The read was cancelled.")
             : absl::OkStatus();
}

void CancelScope::End() {
  if (scope) scope->ended_ = true;
}

bool CancelScope::IsUnderway() { return scope; }

absl::Status WaitInSteps(
    absl::FunctionRef<bool(std::chrono::milliseconds)> wait_for) {
  TFSNAP_TRY(CancelScope::Check());
  for (std::optional<CtrlC> ctrl_c;
       !wait_for(std::chrono::milliseconds(100));) {
    if (!ctrl_c) ctrl_c.emplace();
    TFSNAP_TRY(ctrl_c->Check());
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
