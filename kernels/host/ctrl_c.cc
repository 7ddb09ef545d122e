// Python runs its signal handlers only between ops. While a kernel waits, a
// handler in front of Python's lets it see Ctrl-C.
//
// What the signal does depends on the thread that waits:
//
// - On Python's main thread, the kernel runs Python's handler, and goes on
//   waiting unless that raises.
// - Another Python thread, or a thread of a save, goes on waiting.
// - One of TensorFlow's threads may be working for anybody. Its wait ends only
//   if the main thread stays in an op, and so cannot handle the signal.
//
// Python must raise its exception a moment late. If it did so while TensorFlow
// builds the one for our Cancelled status, the two would come out as one
// RuntimeError.
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "core/base/brief_mutex.h"
#include "core/base/host.h"
#include "core/base/status.h"
#include "tensorflow/core/platform/logging.h"

// Null in a process without Python.
extern "C" {
#define TFSNAP_PYTHON __attribute__((weak))
TFSNAP_PYTHON int Py_AddPendingCall(int (*call)(void*), void* argument);
TFSNAP_PYTHON void Py_IncRef(void* object);
TFSNAP_PYTHON void* PyEval_GetGlobals();
TFSNAP_PYTHON void* PyDict_GetItemString(void* dict, const char* key);
TFSNAP_PYTHON int PyErr_CheckSignals();
TFSNAP_PYTHON void PyErr_Fetch(void** type, void** value, void** traceback);
TFSNAP_PYTHON void PyErr_Restore(void* type, void* value, void* traceback);
TFSNAP_PYTHON void PyErr_SetInterrupt();
TFSNAP_PYTHON int PyGILState_Ensure();
TFSNAP_PYTHON void PyGILState_Release(int state);
TFSNAP_PYTHON void* PyGILState_GetThisThreadState();
}

namespace tfsnap {
namespace {

// As python/tfsnap/_base/signals.py has them.
enum MainThreadIs { kElsewhere, kInOp, kInOpWithOwnHandler };
std::atomic<int (*)()> main_thread_is{[]() -> int { return kInOp; }};

constexpr int kSentAgain = 0x74667370;  // Marks a signal that was held back.

std::atomic<uint64_t> passed_signals{0}, cancellations{0};
std::atomic<int> main_waiters{0};
std::atomic<bool> is_held{false};
sem_t held_signals;

BriefMutex handler_mu;  // Guards the three below.
int waiters = 0;
pid_t judge_process = 0;
struct sigaction previous;

void OnSignal(int number, siginfo_t* info, void* context) {
  const bool again =
      info->si_code == SI_QUEUE && info->si_value.sival_int == kSentAgain;
  if (Py_AddPendingCall && main_waiters == 0 && !again) {
    sem_post(&held_signals);
    return;
  }
  if (previous.sa_flags & SA_SIGINFO) {
    previous.sa_sigaction(number, info, context);
  } else {
    previous.sa_handler(number);
  }
  ++(Py_AddPendingCall ? passed_signals : cancellations);
}

// Whether Python is still on its way out of an op, by the module that it is in.
bool IsInsideOp() {
  void* globals = PyEval_GetGlobals();
  for (const char* name : {"_NotOkStatusException",
                           "exception_type_from_error_code", "_IS_INSIDE_OP"}) {
    if (globals && PyDict_GetItemString(globals, name)) return true;
  }
  return false;
}

// These two run on Python's main thread, between two of its instructions.
int DeliverHeldSignal(void*) {
  if (IsInsideOp()) {
    Py_AddPendingCall(DeliverHeldSignal, nullptr);
  } else if (is_held.exchange(false)) {
    PyErr_SetInterrupt();
  }
  return 0;
}

struct Raised {
  void *type, *value, *traceback;
};

int Raise(void* argument) {
  if (IsInsideOp()) {
    Py_AddPendingCall(Raise, argument);
    return 0;
  }
  const std::unique_ptr<Raised> raised(static_cast<Raised*>(argument));
  PyErr_Restore(raised->type, raised->value, raised->traceback);
  return -1;
}

bool StaysInOp() {
  for (int look = 0; look < 6 && is_held; ++look) {
    if (main_thread_is.load()() == kElsewhere) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return is_held;
}

// Decides, on a thread of its own, what becomes of each signal that is held.
void Judge() {
  for (;;) {
    if (sem_wait(&held_signals) != 0) continue;
    const bool is_second = is_held.exchange(true);
    if (!is_second) Py_AddPendingCall(DeliverHeldSignal, nullptr);
    if (StaysInOp()) {
      if (!is_second && main_thread_is.load()() == kInOpWithOwnHandler) {
        LOG(WARNING) << "The program's handler for Ctrl-C runs when tfsnap's "
                        "wait is over. A second Ctrl-C ends the wait.";
        continue;
      }
      ++cancellations;
      if (StaysInOp()) continue;
    }
    // A main thread that is asleep runs no instructions, and needs a signal.
    if (is_held.exchange(false)) sigqueue(getpid(), SIGINT, {kSentAgain});
  }
}

class OpWatch : public SignalWatch {
 public:
  explicit OpWatch(bool is_main);
  ~OpWatch() override;
  bool EndsWait() override;

 private:
  const bool is_main_;  // If not, the thread is one of TensorFlow's.
  uint64_t seen_;
};

OpWatch::OpWatch(bool is_main)
    : is_main_(is_main),
      // The main thread also looks for a signal that came before.
      seen_(is_main_ ? passed_signals - 1 : cancellations.load()) {
  main_waiters += is_main_;
  std::lock_guard lock(handler_mu);
  ++waiters;
  if (!is_main_ && Py_AddPendingCall &&
      std::exchange(judge_process, getpid()) != getpid()) {
    sem_init(&held_signals, 0, 0);
    std::thread(Judge).detach();
  }
  struct sigaction action;
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_sigaction == OnSignal || action.sa_handler == SIG_IGN ||
      action.sa_handler == SIG_DFL) {
    return;
  }
  previous = action;
  action.sa_sigaction = OnSignal;
  action.sa_flags |= SA_SIGINFO;
  sigaction(SIGINT, &action, nullptr);
}

OpWatch::~OpWatch() {
  std::lock_guard lock(handler_mu);
  struct sigaction action;
  sigaction(SIGINT, nullptr, &action);
  if (--waiters == 0 && action.sa_sigaction == OnSignal) {
    sigaction(SIGINT, &previous, nullptr);
  }
  main_waiters -= is_main_;
}

bool OpWatch::EndsWait() {
  bool ends = !is_main_ && cancellations != seen_;
  if (is_main_ && passed_signals != seen_) {
    seen_ = passed_signals;
    const int state = PyGILState_Ensure();
    if (is_held.exchange(false)) PyErr_SetInterrupt();
    if ((ends = PyErr_CheckSignals() != 0)) {
      auto* raised = new Raised;
      PyErr_Fetch(&raised->type, &raised->value, &raised->traceback);
      Py_AddPendingCall(Raise, raised);
    }
    PyGILState_Release(state);
  }
  return ends;
}

}  // namespace

std::unique_ptr<SignalWatch> host::WatchSignals() {
  const bool is_pythons = Py_AddPendingCall && PyGILState_GetThisThreadState();
  if (is_pythons && syscall(SYS_gettid) != getpid()) return nullptr;
  return std::make_unique<OpWatch>(/*is_main=*/is_pythons);
}

}  // namespace tfsnap

extern "C" {

void tfsnap_watch_main_thread(int (*where)()) {
  tfsnap::main_thread_is = where;
}

// The caller holds the interpreter's lock.
void tfsnap_raise_after_op(void* type, void* error) {
  tfsnap::CancelScope::End();
  Py_IncRef(type);
  Py_IncRef(error);
  Py_AddPendingCall(tfsnap::Raise, new tfsnap::Raised{type, error, nullptr});
}

}  // extern "C"
