#include "core/stream/stage.h"

#include "absl/strings/cord.h"
#include "core/base/host.h"

namespace tfsnap {
absl::Status FromReading(absl::Status status) {
  return status.ok() || IsBadData(status) ? status : Passing(std::move(status));
}

Outcome StreamContext::Fail(absl::Status status) {
  error = std::move(status);
  return MayPass(error) ? Outcome::kFailed : Outcome::kLost;
}

Stage::Working::Working(const Stage& stage)
    : timed_(stage.context_.times, stage.number),
      trace_(
          host::Trace(stage.number < stage.context_.program.labels.size()
                          ? stage.context_.program.labels[stage.number].c_str()
                          : stage.name.c_str())) {}

Key Stage::KeyOfAll(Refs refs) const {
  Key key = input().KeyOf(refs.back()).AsBatch();
  if (!context_.checks_all_rows) return key;
  for (const Ref& ref : refs) key.rows += input().KeyOf(ref).Digest();
  return key;
}

void Stage::SaveAll(BookmarkWriter* out, Early early) const {
  if (!chooses()) {
    for (const Ref& ref : returned_) early.emplace_back(this, &ref);
    ListEarly(&early);
    return input().SaveAll(out, std::move(early));
  }
  Early own;
  ListEarly(&own);
  for (const auto& each : inputs_) each->SaveAll(out, own);
  Save(out);
  for (const Ref& ref : returned_) early.emplace_back(this, &ref);
  out->Put(early.size());
  for (const auto& [stage, ref] : early) stage->SaveRef(*ref, out);
}

void Stage::RestoreAll(BookmarkReader* in) {
  for (const auto& each : inputs_) each->RestoreAll(in);
  if (!chooses()) return;
  Restore(in);
  for (size_t n = in->GetCount(); n > 0 && in->ok(); --n)
    returned_.push_back(RestoreRef(in));
}

absl::StatusOr<Arrays> ArraysOf(const Table& table, int64_t i) {
  Arrays tensors;
  tensors.reserve(table.size());
  for (const Values& column : table) {
    TFSNAP_ASSIGN(tensors.emplace_back(), column[i].Whole());
  }
  return tensors;
}

}  // namespace tfsnap
