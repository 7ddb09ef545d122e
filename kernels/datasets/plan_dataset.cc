#include "kernels/datasets/plan_dataset.h"

namespace tfsnap {

absl::Status PlanDataset::Init(OpKernelContext* ctx) {
  Program& program = *program_;
  TFSNAP_ASSIGN(program.audience, ScalarString(input(kAudience), "audience"));
  TFSNAP_ASSIGN(const std::string loop_key,
                ScalarString(input(kLoopKey), "loop"));
  TFSNAP_ASSIGN(start_, ScalarString(input(kStart), "start"));
  TFSNAP_ASSIGN(const std::string encoded,
                ScalarString(input(kOptions), "options"));
  tensorflow::data::Options options;
  datasets_in_list_ = attr("forms").i();
  if (input(kLeastEpoch).dims() || input(kCardinality).dims() ||
      !options.ParseFromString(encoded) ||
      datasets_in_list_ > list_input().size() ||
      attr("exported").b() > datasets_in_list_) {
    return InvalidArgument("An input of the plan is malformed.");
  }
  set_options(options);
  if (!loop_key.empty()) loop_ = Loop::Of(loop_key);
  for (size_t i = 0; i < datasets_in_list_; ++i) {
    TFSNAP_ASSIGN(DatasetBase * form, DatasetIn(input(kTensors + i)));
    if (i == 0 && attr("exported").b()) {
      export_ = form;
    } else {
      other_forms_.push_back(form);
    }
  }
  AddTensors(datasets_in_list_);
  TFSNAP_TRY(AddFunctions(ctx));
  program.places.assign(attr("places").list().s().begin(),
                        attr("places").list().s().end());
  program.labels.assign(attr("labels").list().s().begin(),
                        attr("labels").list().s().end());
  program.is_timed = attr("is_timed").b();
  program.stages = Strings(input(kStages));
  TFSNAP_ASSIGN(program.slots, Arguments::ParseSlots(Strings(input(kSlots)),
                                                     Strings(input(kKeys)),
                                                     attr("shared").b()));
  program.least_epoch =
      std::clamp<int64_t>(input(kLeastEpoch).scalar<int64_t>()(), 0, kEndless);
  program.has_looks = attr("has_looks").b();
  program.counts_after = attr("counts_after").i();
  program.end_counts = attr("end_counts").b();
  program.reports_back = attr("reports_back").b();
  program.ahead = attr("ahead").i();
  program.block = attr("block").i();
  program.threads = std::min<int64_t>(attr("threads").i(), 1024);
  program.in_order = attr("in_order").b();
  program.together = attr("together").b();
  program.repeatable = attr("repeatable").b();
  program.among_hosts = attr("shared").b();
  unsaved_ = attr("unsaved").s();
  batch_size_ = attr("batch_size").i();
  drop_remainder_ = attr("drop_remainder").b();
  start_policy_ = static_cast<RestorePolicy>(attr("start_policy").i());
  // Where a loop reads it directly, no later step holds batches of the old
  // size.
  if (loop_) restore_policy_ = RestorePolicy::kBatches;
  if (!attr("strict").b()) restore_policy_ = RestorePolicy::kChanges;
  return absl::OkStatus();
}

namespace {

REGISTER_KERNEL_BUILDER(
    Name("TfsnapPlanDataset").Device(tensorflow::DEVICE_CPU),
    DatasetKernel<PlanDataset>);
REGISTER_KERNEL_BUILDER(Name("TfsnapPlan").Device(tensorflow::DEVICE_CPU),
                        DatasetKernel<PlanDataset>);

}  // namespace
}  // namespace tfsnap
