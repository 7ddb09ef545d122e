#ifndef TFSNAP_KERNELS_READ_VIEW_EPOCH_COUNTER_H_
#define TFSNAP_KERNELS_READ_VIEW_EPOCH_COUNTER_H_

#include <atomic>
#include <memory>
#include <string>

#include "kernels/common/shared_by_key.h"

namespace tfsnap {

// The epoch that the next iterator over a view takes.
using EpochCounter = std::atomic<int64_t>;

// Datasets with the same key count together; an empty key counts alone.
inline std::shared_ptr<EpochCounter> EpochCounterFor(const std::string& key) {
  return key.empty() ? std::make_shared<EpochCounter>(0)
                     : SharedByKey<EpochCounter>(key, 0);
}

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_READ_VIEW_EPOCH_COUNTER_H_
