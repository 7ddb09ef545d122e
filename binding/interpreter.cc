#include "binding/interpreter.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/host.h"

namespace tfsnap {

namespace {

// Only the main thread sets it. It is never freed, since Python may be gone.
thread_local PyObject* raised = nullptr;

class MainThreadWatch : public SignalWatch {
 public:
  bool EndsWait() override {
    const nb::gil_scoped_acquire locked;
    if (!raised && PyErr_CheckSignals() != 0)
      raised = nb::python_error().value().inc_ref().ptr();
    return raised != nullptr;
  }
};

}  // namespace

// Python runs its handlers only on the main thread.
std::unique_ptr<SignalWatch> host::WatchSignals() {
  return syscall(SYS_gettid) == getpid() ? std::make_unique<MainThreadWatch>()
                                         : nullptr;
}

Unlocked::~Unlocked() {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    // An interpreter that is exiting ends a daemon thread by unwinding it,
    // which would abort the process in this destructor.
    for (;;) pause();
  }
}

void Check(const absl::Status& status) {
  nb::object error = nb::steal(std::exchange(raised, nullptr));
  if (!error.is_valid() && status.ok()) return;
  if (!error.is_valid()) {
    error = nb::module_::import_("npsnap._base.errors")
                .attr("from_code")(status.raw_code(), AsText(status.message()));
  }
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

void RaiseAfterCall(nb::handle error) {
  CancelScope::End();
  Py_XDECREF(std::exchange(raised, error.inc_ref().ptr()));
}

nb::str AsText(absl::string_view bytes) {
  PyObject* const text =
      PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "backslashreplace");
  if (!text) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

}  // namespace tfsnap
