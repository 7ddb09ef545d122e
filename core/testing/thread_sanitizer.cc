// The two kinds of synchronisation that ThreadSanitizer cannot see by itself.
#include <pthread.h>

#include "absl/time/time.h"

#ifdef __SANITIZE_THREAD__

// std::timed_mutex::try_lock_for calls this, and GCC 12's runtime does not
// intercept it. It would report races on all that such a mutex guards, as in
// the test of LockInSteps. So the call goes to one that it does intercept.
extern "C" int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                                       const timespec* deadline) noexcept {
  timespec now, real_now;
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &real_now);
  const timespec real_deadline = absl::ToTimespec(
      absl::TimeFromTimespec(real_now) +
      (absl::TimeFromTimespec(*deadline) - absl::TimeFromTimespec(now)));
  return pthread_mutex_timedlock(mutex, &real_deadline);
}

// The copies of an absl::Status share their message, and count it down with an
// atomic in a library that is not instrumented. So when the last copy frees it,
// that seems to race with another thread's earlier read of its own copy. A race
// on one Status object is in inline code, and is still reported.
extern "C" const char* __tsan_default_suppressions() {
  return "race:libabsl_status.so\n";
}

#endif
