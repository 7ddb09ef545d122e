#include "core/base/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace tfsnap {

void ProgressBar::Draw() const {
  constexpr int kWidth = 20;
  const double done = std::min(bytes_ / std::max<double>(total_, 1), 1.0);
  const bool is_terminal = isatty(STDERR_FILENO);
  std::fprintf(stderr, "%stfsnap: %s %3.0f%%|%-*s| %.0f of %.0f MB%s",
               is_terminal ? "\r" : "", label_.c_str(), 100 * done, kWidth,
               std::string(done * kWidth, '#').c_str(), bytes_ / 1e6,
               total_ / 1e6, is_terminal ? "" : "\n");
}

void ProgressBar::Update(int64_t bytes, int64_t total) {
  bytes_ = bytes;
  total_ = total;
  if (total == 0 || timing::Now() < next_) return;
  next_ =
      timing::Now() + absl::Milliseconds(isatty(STDERR_FILENO) ? 100 : 5000);
  is_shown_ = true;
  Draw();
}

ProgressBar::~ProgressBar() {
  if (!is_shown_) return;
  Draw();
  if (isatty(STDERR_FILENO)) std::fputc('\n', stderr);
}

}  // namespace tfsnap
