#include "core/stream/functions.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>

#include "core/base/interrupts.h"

namespace tfsnap {

std::shared_ptr<Function> Functions::Get(int number, Arrays captured,
                                         bool side_by_side) {
  auto function = Instantiate(number, std::move(captured), side_by_side);
  status_.Update(function.status());
  return function.ok() ? *std::move(function) : nullptr;
}

}  // namespace tfsnap
