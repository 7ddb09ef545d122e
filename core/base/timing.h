// How long the kernels wait before they act. python/npsnap/_base/timing.py has
// the coordinator's side of the same table.
#ifndef TFSNAP_CORE_BASE_TIMING_H_
#define TFSNAP_CORE_BASE_TIMING_H_

#include <chrono>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/time/time.h"

namespace tfsnap::timing {

// The time for measuring durations, which nothing can set back or forward.
inline absl::Time Now() {
  return absl::UnixEpoch() +
         absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

// Tests shorten all the waits alike, with TFSNAP_TIME_SCALE.
inline absl::Duration Scaled(double seconds) {
  const char* text = std::getenv("TFSNAP_TIME_SCALE");
  double scale = 1;
  if (text && !absl::SimpleAtod(text, &scale)) scale = 1;
  return absl::Seconds(seconds * scale);
}

// Between a writer's reports on a part.
inline const absl::Duration kHeartbeat = Scaled(0.5);
// The least time that a chunk stays open for more elements.
inline const absl::Duration kShortestChunk = Scaled(0.8);
// A reader takes a save for dead once its lease has not changed for this long.
inline const absl::Duration kLeaseExpiry = Scaled(8);
inline const absl::Duration kLeaseCheck = Scaled(1);
// A worker whose attempt has failed takes no part for this long, and for twice
// as long after each further failure, so that other workers take them.
inline const absl::Duration kFirstRest = Scaled(2), kLongestRest = Scaled(60);
// A worker with an attempt that is stuck for this long is slow to take a second
// attempt, for the same reason.
inline const absl::Duration kStuck = Scaled(10);
// Before a worker reports that it cannot see the staging folder.
inline const absl::Duration kUnseen = Scaled(5);
// NFS can say that a file is missing for up to a minute after it was made.
inline const absl::Duration kStaleLookup = Scaled(75);
// Before a reader first logs what it is waiting for.
inline const absl::Duration kFirstLog = Scaled(10);

}  // namespace tfsnap::timing

#endif  // TFSNAP_CORE_BASE_TIMING_H_
