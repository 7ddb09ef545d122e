#include "core/base/log.h"

#include "core/base/host.h"

namespace tfsnap {

Log::~Log() { host::WriteLog(severity_, text_.str()); }

}  // namespace tfsnap
