// How much a reader asks of an object store at once. A request waits for tens
// of milliseconds whatever its size, so the speed is what is under way in that
// time.
#ifndef TFSNAP_CORE_BASE_STORE_LIMITS_H_
#define TFSNAP_CORE_BASE_STORE_LIMITS_H_

#include <cstdint>

namespace tfsnap {

// Of all the readers of a process.
int MostRequests();

// How far one reader plans ahead of its consumer.
int64_t BytesAheadOfStore();

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_STORE_LIMITS_H_
