#include "core/stream/stages/view_elements.h"

namespace tfsnap {

void ViewElements::Seek(Pass pass, int64_t examples) {
  Enter(std::make_shared<Pass>(std::move(pass)));
  cursor_->Seek(pass_->number, examples);
  if (examples > 0 && Ready() && cursor_->item() > 0)
    CountPasses(std::min(cursor_->item(), view_.root->extent().count) - 1,
                /*may_begin=*/true);
}

Outcome ViewElements::Choose(Ref* ref) {
  cursor_->Hurry(context_.hurries);
  for (;;) {
    if (!Ready()) {
      context_.starved = this;
      return Outcome::kNotYet;
    }
    if (cursor_->AtEnd()) {
      CountToEnd();
      return Outcome::kEnd;
    }
    const int64_t before = position();
    CountPasses(cursor_->item(), /*may_begin=*/true);
    auto items = std::make_shared<ItemGroup>();
    items->stage = this;
    items->pass = pass_;
    if (const absl::Status status =
            FromReading(PlanItem(items.get(), !context_.divides_view));
        !status.ok()) {
      if (MayPass(status)) cursor_->Rewind(before);
      return context_.Fail(status);
    }
    if (items->planned.ranges.empty()) continue;
    context_.planned_bytes += items->bytes;
    // A zip's side is not read if nothing of it is wanted.
    if (loader().ReadsWait() && (!view_.zips || !Stored()))
      loader().LoadAhead(items->planned.by_read);
    *ref = RefTo(items);
    return Outcome::kElement;
  }
}

TFSNAP_STAGE("elements", ViewElements);

}  // namespace tfsnap
