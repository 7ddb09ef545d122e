// The size of a container as a signed number, which is what counts and
// positions are here. C++20 has it as std::ssize.
#ifndef TFSNAP_CORE_BASE_SIZE_OF_H_
#define TFSNAP_CORE_BASE_SIZE_OF_H_

#include <cstdint>

namespace tfsnap {

template <typename Container>
int64_t SizeOf(const Container& container) {
  return static_cast<int64_t>(container.size());
}

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_SIZE_OF_H_
