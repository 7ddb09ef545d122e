// "groups SIZES DROP_REMAINDER": groups of rows for "collate", whose sizes take
// turns.
#include "absl/strings/str_join.h"
#include "core/stream/arguments.h"
#include "core/stream/collation.h"

namespace tfsnap {

namespace {

class Groups : public Stage {
 public:
  explicit Groups(Arguments& arguments)
      : Stage(arguments.context(), arguments.Input()),
        sizes_(arguments.Ints(1)),
        drops_(arguments.Flag()) {
    arguments.Check(!sizes_.empty());
  }

  Gives gives() const override { return Gives::kRowGroups; }
  bool needs_collate() const override { return true; }

  void StartPass() override {
    rows_.clear();
    turn_ = 0;
    Stage::StartPass();
  }

  Outcome Choose(Ref* ref) override {
    while (SizeOf(rows_) < sizes_[turn_]) {
      const Outcome outcome = input().Next(ref);
      if (outcome == Outcome::kEnd && !drops_ && !rows_.empty()) break;
      if (outcome != Outcome::kElement) return outcome;
      rows_.push_back(std::move(*ref));
    }
    turn_ = (turn_ + 1) % sizes_.size();
    *ref = RowGroup::Of(std::exchange(rows_, {}));
    return Outcome::kElement;
  }

  void Describe(ChoosingSteps* out) const override {
    out->Add(absl::StrCat("rebatch ", absl::StrJoin(sizes_, " "), " ", drops_));
  }
  void FreeBuffers() override { rows_.clear(); }
  void Save(BookmarkWriter* out) const override {
    out->Put(turn_);
    SaveRefs(rows_, out);
  }
  void Restore(BookmarkReader* in) override {
    turn_ = in->GetBelow(sizes_.size());
    RestoreRefs(in, &rows_);
  }

 private:
  const std::vector<int64_t> sizes_;
  const bool drops_;
  size_t turn_ = 0;
  std::vector<Ref> rows_;
};

}  // namespace

TFSNAP_STAGE("groups", Groups);

}  // namespace tfsnap
