// What a step carries from one iterator to the next. Python keeps it alive, and
// stages find it by the step's key.
#ifndef TFSNAP_KERNELS_STREAM_STEP_STATE_H_
#define TFSNAP_KERNELS_STREAM_STEP_STATE_H_

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "kernels/read/view/epoch_counter.h"
#include "kernels/stream/table.h"

namespace tfsnap {

struct StepState {
  static std::shared_ptr<StepState> Of(const std::string& key) {
    return SharedByKey<StepState>(key);
  }

  // Of a shuffle.
  EpochCounter passes{0};
  // Set once an iterator has gone on from a checkpoint with stock's buffers.
  // The count of passes is then stock's, so later iterators are stock's too.
  std::atomic<bool> left_to_stock{false};

  std::mutex mu;  // Guards all below.
  std::optional<std::pair<int64_t, int64_t>> seeds;

  // Of a cache, by the elements' numbers: their values, and what each stage
  // before the cache has found out about its own.
  std::vector<std::shared_ptr<const Cells>> values;
  std::map<std::string, std::vector<int64_t>> verdicts;

  // Of a stream under `distribute`: recent bookmarks, by the elements before
  // them. The training loop is some way behind the stream, and picks its own.
  std::map<int64_t, std::shared_ptr<const std::string>> bookmarks;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_STREAM_STEP_STATE_H_
