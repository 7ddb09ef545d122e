// An element whose rows go different ways, and which is computed only once.
#ifndef TFSNAP_CORE_STREAM_DIVIDED_ELEMENT_H_
#define TFSNAP_CORE_STREAM_DIVIDED_ELEMENT_H_

#include <mutex>

#include "core/stream/stage.h"

namespace tfsnap {

// Thread-safe.
class DividedElement {
 public:
  explicit DividedElement(Ref ref, Arrays cells = {})
      : ref_(std::move(ref)), cells_(std::move(cells)) {}

  const Ref& ref() const { return ref_; }

  // Its values, from the stage that gave the ref. They live as long as this.
  absl::StatusOr<const Arrays*> Get(Stage& stage) {
    std::lock_guard lock(mu_);
    if (cells_.empty()) {
      TFSNAP_ASSIGN(const Table table,
                    stage.Compute({&ref_, 1}, Request::All(stage.columns())));
      cells_ = ElementOf(table, 0);
    }
    return &cells_;
  }

 private:
  const Ref ref_;
  std::mutex mu_;
  Arrays cells_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_DIVIDED_ELEMENT_H_
