#include "core/base/buffer_pool.h"

#include <algorithm>
#include <cstring>

#include "core/base/threads.h"
#include "core/testing/checks.h"

namespace tfsnap {
namespace {

TEST(BufferPool, ReusesABufferOnlyOnceItIsBack) {
  const auto pool = std::make_shared<BufferPool>();
  auto first = Must(pool->Take(100'000));
  first.get()[5000] = 'x';
  const char* const address = first.get();
  const auto second = Must(pool->Take(100'000));
  EXPECT_NE(second.get(), address);
  first.reset();
  const auto third = Must(pool->Take(99'000));
  ASSERT_EQ(third.get(), address);
  EXPECT_EQ(third.get()[5000], 'x');
}

TEST(BufferPool, ABufferOutlivesIt) {
  auto pool = std::make_shared<BufferPool>();
  const std::weak_ptr<BufferPool> watched = pool;
  const auto buffer = Must(pool->Take(1000));
  std::memset(buffer.get(), 'x', 1000);
  pool.reset();
  EXPECT_TRUE(watched.expired());
  EXPECT_EQ(buffer.get()[999], 'x');
}

TEST(BufferPool, NeverLendsOneBufferToTwoThreads) {
  const auto pool = BufferPool::Shared();
  EXPECT_TRUE(ParallelFor(200, [&](size_t i) {
                const size_t size = 1000 + i % 7 * 100;
                const auto buffer = Must(pool->Take(size));
                std::memset(buffer.get(), i, size);
                std::this_thread::yield();
                EXPECT_EQ(std::string(buffer.get(), size),
                          std::string(size, i));
                return absl::OkStatus();
              }).ok());
}

}  // namespace
}  // namespace tfsnap
