// What tells this process from others.
#ifndef TFSNAP_CORE_BASE_PROCESS_H_
#define TFSNAP_CORE_BASE_PROCESS_H_

#include <cstdint>
#include <string>

namespace tfsnap {

std::string HostName();

// From the system, so that forked children do not draw alike.
uint64_t RandomNumber();

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_PROCESS_H_
