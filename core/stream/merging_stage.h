// The base of the stages each of whose elements is from one of several inputs.
#ifndef TFSNAP_CORE_STREAM_MERGING_STAGE_H_
#define TFSNAP_CORE_STREAM_MERGING_STAGE_H_

#include "core/stream/arguments.h"
#include "core/stream/numbered_stage.h"

namespace tfsnap {

class MergingStage : public NumberedStage {
 public:
  void StartPass() override {
    next_ = 0;
    for (const auto& each : inputs_) each->Start();
  }
  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override;
  Key KeyOf(const Ref& ref) const override;

 protected:
  explicit MergingStage(Arguments& arguments)
      : NumberedStage(arguments.context(), nullptr) {}

  // Takes the last stages, which must have the same columns.
  void TakeInputs(Arguments& arguments, size_t count);

  // Which input the element with a number is from. By default they are equal.
  virtual size_t SourceOf(int64_t number) const { return number % sources_; }
  Stage& InputFor(int64_t number) const override {
    return *inputs_[SourceOf(number)];
  }

  size_t sources_ = 1;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_MERGING_STAGE_H_
