// The log of a host that brings none, which is standard error.
#include <cstdio>

#include "core/base/host.h"

namespace tfsnap {

void host::WriteLog(Severity severity, const std::string& text) {
  std::fprintf(stderr, "%s: %s\n",
               severity == Severity::kWarning ? "WARNING" : "ERROR",
               text.c_str());
}

std::shared_ptr<void> host::Trace(const char*) { return nullptr; }

}  // namespace tfsnap
