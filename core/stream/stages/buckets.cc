// "buckets EXAMINING FUNCTION BOUNDARIES SIZES DROP_REMAINDER TO_BOUNDARY":
// the groups of bucket_by_sequence_length, for a "collate" stage to pad.
// FUNCTION gives an element's length, which is its verdict.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/base/size_of.h"
#include "core/stream/collation.h"
#include "core/stream/examining_stage.h"

namespace tfsnap {
namespace {

class Buckets : public ExaminingStage {
 public:
  explicit Buckets(Arguments& arguments)
      : ExaminingStage(arguments),
        length_(arguments, input().columns()),
        boundaries_(arguments.Ints(1)),
        sizes_(arguments.Ints(1)),
        drops_(arguments.Flag()),
        to_boundary_(arguments.Flag()),
        buckets_(sizes_.size()) {
    context_.checks_all_rows |= context_.has_filter;
    arguments.Check(length_.results() == 1 &&
                    sizes_.size() == boundaries_.size() + 1);
  }

  Gives gives() const override { return Gives::kRowGroups; }
  bool needs_collate() const override { return true; }
  void StartPass() override {
    for (auto& bucket : buckets_) bucket.clear();
    ExaminingStage::StartPass();
  }

  Outcome Choose(Ref* ref) override {
    for (Examined next;;) {
      const Outcome outcome = NextExamined(&next);
      if (outcome == Outcome::kEnd) break;
      if (outcome != Outcome::kElement) return outcome;
      const size_t b = std::upper_bound(boundaries_.begin(), boundaries_.end(),
                                        next.verdict) -
                       boundaries_.begin();
      buckets_[b].push_back(std::move(next.ref));
      if (SizeOf(buckets_[b]) >= sizes_[b]) return Empty(b, ref);
    }
    for (size_t b = 0; b < buckets_.size(); ++b) {
      if (buckets_[b].empty()) continue;
      if (const Outcome outcome = Empty(b, ref);
          outcome != Outcome::kElement || !drops_)
        return outcome;
    }
    return Outcome::kEnd;
  }

  void Describe(ChoosingSteps* out) const override {
    out->Add(absl::StrCat("buckets below ", absl::StrJoin(boundaries_, " "),
                          " of the sizes ", absl::StrJoin(sizes_, " "),
                          drops_ ? " with drop_remainder" : ""));
  }
  int64_t buffered() const override {
    int64_t rows = ExaminingStage::buffered();
    for (const auto& bucket : buckets_) rows += bucket.size();
    return rows;
  }
  void Save(BookmarkWriter* out) const override {
    for (const auto& bucket : buckets_) SaveRefs(bucket, out);
  }
  void Restore(BookmarkReader* in) override {
    for (auto& bucket : buckets_) RestoreRefs(in, &bucket);
  }

 private:
  absl::Status Examine(Block block, Refs refs) override {
    return Judge(length_, block, refs);
  }

  Outcome Empty(size_t b, Ref* ref) {
    std::vector<Ref> rows = std::exchange(buckets_[b], {});
    if (to_boundary_ && b == boundaries_.size()) {
      return context_.Fail(
          InvalidArgument("When pad_to_bucket_boundary=True, elements must "
                          "have length < max(bucket_boundaries)."));
    }
    *ref =
        RowGroup::Of(std::move(rows), to_boundary_ ? boundaries_[b] - 1 : -1);
    return Outcome::kElement;
  }

  ElementFunction length_;
  const std::vector<int64_t> boundaries_, sizes_;
  const bool drops_, to_boundary_;
  std::vector<std::vector<Ref>> buckets_;
};

TFSNAP_STAGE("buckets", Buckets);

}  // namespace
}  // namespace tfsnap
