// Tells whether local reads have to wait for a disk or a network mount, or are
// served from the page cache.
#ifndef TFSNAP_CORE_FETCH_DISK_WATCH_H_
#define TFSNAP_CORE_FETCH_DISK_WATCH_H_

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace tfsnap {

// Thread-safe; a race loses only one read's vote.
class DiskWatch {
 public:
  // Runs `read`, and notes whether the thread slept in it. Unlike its duration,
  // that does not depend on how busy the cores are. It reads about `bytes`.
  template <typename Read>
  auto Watch(int64_t bytes, const Read& read) {
    // Asking costs as much as a small read, so a fast disk is only sampled.
    static thread_local unsigned calls = 0;
    if (bytes < kSmallRead && score_.load(std::memory_order_relaxed) == 0 &&
        ++calls % 4 != 0)
      return read();
    const long before = Sleeps();
    auto result = read();
    const int old = score_.load(std::memory_order_relaxed);
    const int score =
        std::clamp(old + (Sleeps() > before ? kSleep : -1), 0, 8 * kSleep);
    if (score != old) score_.store(score, std::memory_order_relaxed);
    return result;
  }

  // True from the third sleep in a row, and while one read in five sleeps.
  bool slow() const {
    return score_.load(std::memory_order_relaxed) >= 3 * kSleep;
  }

 private:
  static constexpr int kSleep = 4;
  static constexpr int64_t kSmallRead = 64 << 10;

  static long Sleeps() {
    rusage usage = {};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
  }

  std::atomic<int> score_{0};
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FETCH_DISK_WATCH_H_
