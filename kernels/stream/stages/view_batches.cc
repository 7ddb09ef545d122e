#include "kernels/stream/stages/view_batches.h"

namespace tfsnap {

void ViewBatches::Seek(int64_t epoch, Position position) {
  planned_.clear();
  cursor_->Seek(epoch, position);
  after_ = cursor_->position();
}

Got ViewBatches::Next(Ref* ref) {
  while (planned_.empty()) {
    if (!Ready()) {
      context_.starved = this;
      return Got::kNotYet;
    }
    if (cursor_->AtEnd()) return Got::kEnd;
    std::vector<PlannedElement> planned;
    int64_t bytes = 0;
    if (const absl::Status status =
            FromReading(cursor_->Next(&planned, &bytes));
        !status.ok()) {
      if (MayPass(status)) cursor_->Rewind(after_);
      after_ = cursor_->position();
      return context_.Fail(status);
    }
    std::move(planned.begin(), planned.end(), std::back_inserter(planned_));
  }
  auto run = std::make_shared<Run>();
  run->planned = std::move(planned_.front());
  run->count = run->planned.batch[0];
  run->whole = true;
  planned_.pop_front();
  after_ = run->planned.after;
  if (loader().ReadsWait()) loader().LoadAhead(run->planned.by_read);
  std::vector<Ref> rows;
  rows.reserve(run->count);
  for (int64_t i = 0; i < run->count; ++i) rows.push_back({run, i});
  *ref = RowGroup::Of(std::move(rows));
  return Got::kElement;
}

TFSNAP_STAGE("batches", ViewBatches);

}  // namespace tfsnap
