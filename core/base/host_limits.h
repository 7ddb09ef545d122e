// How much of the machine this process may use, as in a container.
//
// These size threads, helpers and buffers. They differ from host to host, so no
// order and nothing that is stored may depend on them.
#ifndef TFSNAP_CORE_BASE_HOST_LIMITS_H_
#define TFSNAP_CORE_BASE_HOST_LIMITS_H_

#include <cstdint>

namespace tfsnap {

// The cores that it may run on.
int SchedulableCores();
// The same, or its cgroups' quota rounded up if that is less.
int UsableCores();

// In bytes: the least of the machine's memory, the cgroups' limit, and ulimit.
int64_t UsableMemory();

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_HOST_LIMITS_H_
