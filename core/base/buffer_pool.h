// Large buffers, kept for reuse. malloc returns these to the system, and
// faulting them in again costs more than reading and checking their contents.
#ifndef TFSNAP_CORE_BASE_BUFFER_POOL_H_
#define TFSNAP_CORE_BASE_BUFFER_POOL_H_

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/base/brief_mutex.h"
#include "core/base/status.h"

namespace tfsnap {

// Of all arrays. Other libraries then take their memory as it is.
constexpr size_t kAlignment = 64;
// A smaller array is not worth the pool's lock.
constexpr size_t kPooledFrom = 32 << 10;

absl::Status NoMemory(size_t size);

// Asks the kernel to back fresh memory with huge pages, where it can.
void PreferHugePages(void* data, size_t size);

class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  // The process's pool. Its memory is freed when its last user lets go.
  static std::shared_ptr<BufferPool> Shared();
  BufferPool();
  ~BufferPool();

  // It is aligned, and goes back to the pool with its last reference.
  absl::StatusOr<std::shared_ptr<char>> Take(size_t size);

 private:
  void Return(char* data, size_t capacity);

  const size_t most_idle_bytes_;
  BriefMutex mu_;
  std::map<size_t, std::vector<char*>> idle_;  // By capacity.
  size_t idle_bytes_ = 0, taken_bytes_ = 0, peak_bytes_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_BUFFER_POOL_H_
