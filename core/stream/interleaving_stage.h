// Stock's `interleave`, over any kind of inner datasets. `flat_map` is one with
// a cycle of 1.
//
// Its elements have their values, but a bookmark has only their outer elements
// and their positions, from which a restore reads them again.
#ifndef TFSNAP_CORE_STREAM_INTERLEAVING_STAGE_H_
#define TFSNAP_CORE_STREAM_INTERLEAVING_STAGE_H_

#include <map>

#include "core/stream/arguments.h"
#include "core/stream/inner_dataset.h"

namespace tfsnap {

// Its words, which the stages' own files call INTERLEAVING, are these:
//
//   CYCLE     how many inner datasets are open at once, or 0 if SLOT says
//   SLOT      whose seed is that number, which depends on the machine; or -1
//   BLOCK     how many elements each gives in a turn
//   THREADS   that read ahead; 0 for none, and -1 for as many as are of use
class InterleavingStage : public Stage {
 public:
  ~InterleavingStage() override { is_stopped_ = true; }

  int columns() const override { return kind_->columns(); }
  ViewStage* Stored() override { return nullptr; }
  Gives gives() const override { return Gives::kOther; }
  Key KeyOf(const Ref& ref) const override;
  void Describe(ChoosingSteps* out) const override;
  void Save(BookmarkWriter* out) const override;
  void Restore(BookmarkReader* in) override;
  absl::Status FinishRestore() override;
  void SaveRef(const Ref& ref, BookmarkWriter* out) const override;
  Ref RestoreRef(BookmarkReader* in) override;
  Outcome TakeAhead() override;

 protected:
  // `method` is for states.
  InterleavingStage(Arguments& arguments, std::string method);

  std::unique_ptr<InnerKind> kind_;  // The subclass sets it.

 private:
  // An inner dataset, and how far the stream has come in it.
  struct Place {
    std::shared_ptr<InnerDataset> inner;  // Null if the place is free.
    int64_t position = 0;
    std::shared_ptr<InnerBlock> block = {};
    size_t given = 0;
  };
  // An outer element that was taken early, or the error in its place.
  struct Upcoming {
    std::shared_ptr<InnerDataset> inner;
    absl::Status error;
  };
  // What a restore has found of one outer element.
  struct Restored {
    std::shared_ptr<InnerDataset> inner;
    std::map<int64_t, std::shared_ptr<InnerBlock>> by_position;
  };

  void StartPass() override;
  Outcome Choose(Ref* ref) override;
  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    return kind_->ValuesOf(refs, request);
  }
  void ListEarly(Early* early) const override;

  Outcome TakeOuter();
  Outcome Fill(Place* place);
  void LookAhead();
  size_t MostUpcoming() const;
  void ReadAhead(InnerDataset& inner);
  void NextPlace();
  void SaveOuter(const std::shared_ptr<const Ref>& outer,
                 BookmarkWriter* out) const;
  std::shared_ptr<const Ref> RestoreOuter(BookmarkReader* in);

  const std::string method_;
  const int64_t cycle_;
  const int slot_;
  const int64_t block_, threads_;
  std::vector<Place> places_;
  size_t turn_ = 0, open_ = 0;
  int64_t in_turn_ = 0;  // The elements that this turn has given.
  bool input_has_ended_ = false;
  std::deque<Upcoming> upcoming_;
  std::map<const Ref*, Restored> restored_;
  std::atomic<bool> is_stopped_{false};
  std::optional<ThreadPool> pool_;  // Its tasks end before the rest goes.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_INTERLEAVING_STAGE_H_
