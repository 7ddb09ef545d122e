// Numbers the passes of a stage whose order differs from pass to pass.
#ifndef TFSNAP_KERNELS_STREAM_PASS_COUNTER_H_
#define TFSNAP_KERNELS_STREAM_PASS_COUNTER_H_

#include "kernels/read/view/epoch_counter.h"
#include "kernels/read/view/node.h"
#include "kernels/stream/arguments.h"

namespace tfsnap {

// Its word is PASSES_PER_EPOCH. If that is -1, all iterators count together, as
// stock's do. Otherwise each counts alone, from where its epoch begins.
class PassCounter {
 public:
  PassCounter(Arguments& arguments, std::shared_ptr<EpochCounter> common)
      : context_(*arguments.context()),
        per_epoch_(arguments.Int(-1)),
        next_(per_epoch_ < 0 ? common : std::make_shared<EpochCounter>(0)) {
    Rewind();
  }

  int64_t Take() {
    context_.wants_bookmark = true;
    return (*next_)++;
  }
  void Rewind() {
    if (per_epoch_ >= 0) *next_ = Times(context_.epoch, per_epoch_);
  }

  void Save(BookmarkWriter* out) const { out->Put(*next_); }
  void Restore(BookmarkReader* in) { *next_ = in->GetBelow(2 * kEndless); }

 private:
  StreamContext& context_;
  const int64_t per_epoch_;
  const std::shared_ptr<EpochCounter> next_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_STREAM_PASS_COUNTER_H_
