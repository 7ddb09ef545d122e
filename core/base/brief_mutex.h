// A mutex that a forked child never finds locked, since a fork waits for it.
//
// It is for objects that a child goes on using. Its holder must not wait for a
// file, a thread or Python. An object whose lock is held longer belongs to one
// process, and a child makes its own.
#ifndef TFSNAP_CORE_BASE_BRIEF_MUTEX_H_
#define TFSNAP_CORE_BASE_BRIEF_MUTEX_H_

#include <pthread.h>

#include <mutex>
#include <new>
#include <shared_mutex>

namespace tfsnap {

class BriefMutex {
 public:
  void lock() {
    gate_->lock_shared();
    mu_.lock();
  }
  void unlock() {
    mu_.unlock();
    gate_->unlock_shared();
  }

 private:
  // The child's thread has another id, and so cannot unlock what it inherits.
  static inline std::shared_mutex* const gate_ = [] {
    static auto* const gate = new std::shared_mutex;
    pthread_atfork([] { gate->lock(); }, [] { gate->unlock(); },
                   [] { new (gate) std::shared_mutex; });
    return gate;
  }();
  std::mutex mu_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_BRIEF_MUTEX_H_
