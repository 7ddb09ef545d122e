// The core reports to TensorFlow's log and to its profiler.
#include "core/base/host.h"
#include "tensorflow/core/platform/logging.h"
#include "tensorflow/core/profiler/lib/traceme.h"

namespace tfsnap {

void host::WriteLog(Severity severity, const std::string& text) {
  if (severity == Severity::kWarning) {
    LOG(WARNING) << text;
  } else {
    LOG(ERROR) << text;
  }
}

std::shared_ptr<void> host::Trace(const char* name) {
  using tsl::profiler::TraceMe;
  return TraceMe::Active() ? std::make_shared<TraceMe>(name) : nullptr;
}

}  // namespace tfsnap
