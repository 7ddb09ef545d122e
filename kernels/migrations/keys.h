// "keys CACHED USED": version 2 counted the elements before a random map, and
// the map drew by that count. With USED it adds a first column with those keys,
// so that draws which choose rows go on as they were. Without, it only passes
// over its part of an old bookmark.
//
// CACHED says that a cache comes later, so that all epochs have the same keys.
#ifndef TFSNAP_KERNELS_MIGRATIONS_KEYS_H_
#define TFSNAP_KERNELS_MIGRATIONS_KEYS_H_

#include "core/stream/numbered_stage.h"

namespace tfsnap {

class OldKeys : public NumberedStage {
 public:
  explicit OldKeys(Arguments& arguments)
      : NumberedStage(arguments.context(), arguments.Input()),
        cached_(arguments.Flag()),
        used_(arguments.Flag()) {}

  void RestoreOld(BookmarkReader* in);

  int columns() const override { return input().columns() + used_; }
  bool chooses() const override { return used_; }
  Gives gives() const override {
    return used_ ? Gives::kOther : input().gives();
  }
  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override;
  Key KeyOf(const Ref& ref) const override {
    return used_ ? NumberedStage::KeyOf(ref) : input().KeyOf(ref);
  }
  void Rewind() override { passes_ = 0; }
  void Save(BookmarkWriter* out) const override;
  void Restore(BookmarkReader* in) override;
  void SaveRef(const Ref& ref, BookmarkWriter* out) const override;
  Ref RestoreRef(BookmarkReader* in) override;

 private:
  void StartPass() override;
  Outcome Choose(Ref* ref) override;

  const bool cached_, used_;
  bool reads_old_ = false;
  int64_t epoch_ = -1, passes_ = 0;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_MIGRATIONS_KEYS_H_
