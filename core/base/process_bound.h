// An object with threads, which a forked child does not inherit.
#ifndef TFSNAP_CORE_BASE_PROCESS_BOUND_H_
#define TFSNAP_CORE_BASE_PROCESS_BOUND_H_

#include <pthread.h>

#include <atomic>
#include <memory>
#include <utility>

namespace tfsnap {

// Changes in a forked child. It is cheaper than getpid.
inline int ForkCount() {
  static std::atomic<int> count{0};
  static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count + registered;
}

// Like an optional, but a child never destroys the object, since that would
// wait for its threads.
template <typename T>
class ProcessBound {
 public:
  ~ProcessBound() { reset(); }

  template <typename... Args>
  void emplace(Args&&... args) {
    reset();
    object_ = std::make_unique<T>(std::forward<Args>(args)...);
    made_in_ = ForkCount();
  }
  void reset() {
    if (made_in_ != ForkCount()) static_cast<void>(object_.release());
    object_.reset();
  }

  // Whether it has an object that this process has made.
  bool is_here() const { return object_ && made_in_ == ForkCount(); }
  explicit operator bool() const { return object_ != nullptr; }
  T& operator*() const { return *object_; }
  T* operator->() const { return object_.get(); }

 private:
  std::unique_ptr<T> object_;
  int made_in_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_PROCESS_BOUND_H_
