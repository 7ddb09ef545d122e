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
  auto items = std::make_shared<ItemGroup>();
  items->planned = std::move(planned_.front());
  items->count = opens_batches_ ? items->planned.batch[0] : 1;
  items->whole = true;
  planned_.pop_front();
  after_ = items->planned.after;
  if (loader().ReadsWait() && !view_.zips)
    loader().LoadAhead(items->planned.by_read);
  if (!opens_batches_) {
    *ref = {items, 0, view_.item_examples};
    return Got::kElement;
  }
  std::vector<Ref> rows;
  rows.reserve(items->count);
  for (int64_t i = 0; i < items->count; ++i) rows.push_back({items, i});
  *ref = RowGroup::Of(std::move(rows));
  return Got::kElement;
}

struct ViewElements : ViewBatches {
  explicit ViewElements(Arguments& arguments)
      : ViewBatches(arguments, /*opens_batches=*/false) {}
};

TFSNAP_STAGE("batches", ViewBatches);
TFSNAP_STAGE("elements", ViewElements);

}  // namespace tfsnap
