// Shows on standard error how far some long work has got.
#ifndef TFSNAP_CORE_BASE_PROGRESS_BAR_H_
#define TFSNAP_CORE_BASE_PROGRESS_BAR_H_

#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "core/base/timing.h"

namespace tfsnap {

// It appears only if the work takes a while. Not thread-safe.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label) : label_(std::move(label)) {}
  ~ProgressBar();

  void Update(int64_t bytes, int64_t total);

 private:
  void Draw() const;

  const std::string label_;
  absl::Time next_ = timing::Now() + timing::Scaled(0.5);
  int64_t bytes_ = 0, total_ = 0;
  bool is_shown_ = false;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_PROGRESS_BAR_H_
