#include "core/base/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "core/base/host_limits.h"
#include "core/base/shared_by_key.h"

namespace tfsnap {
namespace {

constexpr size_t kMaxIdle = 256 << 20;
constexpr size_t kHugePage = 2 << 20;

// Rounds up to one of eight steps between powers of two.
size_t Capacity(size_t size) {
  size = std::max(size, 8 * kAlignment);
  const size_t step = size_t{1} << (60 - __builtin_clzll(size));
  return (size + step - 1) / step * step;
}

}  // namespace

absl::Status NoMemory(size_t size) {
  return absl::ResourceExhaustedError(
      absl::StrCat("Could not allocate ", size, " bytes to read a snapshot."));
}

void PreferHugePages(void* data, size_t size) {
#ifdef MADV_HUGEPAGE
  if (std::align(kHugePage, kHugePage, data, size)) {
    madvise(data, size / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

std::shared_ptr<BufferPool> BufferPool::Shared() {
  return SharedByKey<BufferPool>("");
}

BufferPool::BufferPool()
    : most_idle_bytes_(std::min<size_t>(kMaxIdle, UsableMemory() / 16)) {}

BufferPool::~BufferPool() {
  for (const auto& [_, buffers] : idle_) {
    for (char* data : buffers) std::free(data);
  }
}

absl::StatusOr<std::shared_ptr<char>> BufferPool::Take(size_t size) {
  size_t capacity = Capacity(size);
  char* data = nullptr;
  {
    std::lock_guard lock(mu_);
    const auto fit = idle_.lower_bound(capacity);
    if (fit != idle_.end() && fit->first <= capacity + capacity / 2) {
      capacity = fit->first;
      data = fit->second.back();
      fit->second.pop_back();
      if (fit->second.empty()) idle_.erase(fit);
      idle_bytes_ -= capacity;
    }
    taken_bytes_ += capacity;
    peak_bytes_ = std::max(peak_bytes_, taken_bytes_);
  }
  if (!data) {
    data = static_cast<char*>(std::aligned_alloc(kAlignment, capacity));
    if (!data) return NoMemory(size);
    PreferHugePages(data, capacity);
  }
  return std::shared_ptr<char>(data,
                               [pool = weak_from_this(), capacity](char* data) {
                                 if (const auto alive = pool.lock())
                                   return alive->Return(data, capacity);
                                 std::free(data);
                               });
}

void BufferPool::Return(char* data, size_t capacity) {
  std::lock_guard lock(mu_);
  taken_bytes_ -= capacity;
  idle_[capacity].push_back(data);
  idle_bytes_ += capacity;
  // Sizes that nobody asks for again must not pile up.
  while (idle_bytes_ > std::min(peak_bytes_, most_idle_bytes_)) {
    const auto smallest = idle_.begin();
    std::free(smallest->second.back());
    idle_bytes_ -= smallest->first;
    smallest->second.pop_back();
    if (smallest->second.empty()) idle_.erase(smallest);
  }
}

}  // namespace tfsnap
