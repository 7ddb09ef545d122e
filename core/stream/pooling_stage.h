// The base of the stages that take a *pool* of examples, and group them by
// their lengths. A bookmark has the pool's refs, from which a restore groups
// again.
#ifndef TFSNAP_CORE_STREAM_POOLING_STAGE_H_
#define TFSNAP_CORE_STREAM_POOLING_STAGE_H_

#include <string>
#include <vector>

#include "core/order/pool_order.h"
#include "core/stream/examining_stage.h"

namespace tfsnap {

// Its words, which the stages' own files call POOLING, are these:
//
//   EXAMINING
//   LIMIT      the most tokens in a group
//   TOO_LONG   "error", "truncate" or "drop"
//   COLUMNS    an example's length is the largest first dimension among them
class PoolingStage : public ExaminingStage {
 public:
  void StartPass() override;
  Outcome Choose(Ref* ref) override;
  ViewStage* Stored() override { return nullptr; }

  void Describe(ChoosingSteps* out) const override;
  void FreeBuffers() override { Clear(); }
  int64_t buffered() const override { return groups_.size(); }
  void Save(BookmarkWriter* out) const override;
  void Restore(BookmarkReader* in) override;
  // For a migration: the pools up to the restored place are each one stretch.
  void KeepPoolsWhole() { keeps_whole_ = true; }

 protected:
  // `method` is for messages. A pool has about as many tokens as `groups` hold.
  PoolingStage(Arguments& arguments, std::string method, int64_t groups);

  // Groups a stretch of the pool. `before` is how many groups this pass has
  // had, and `names` and `lanes` are as PackRows takes them.
  virtual std::vector<ExampleGroup> Divide(const std::vector<int64_t>& lengths,
                                           const std::vector<uint64_t>& names,
                                           const std::vector<int>& lanes,
                                           int64_t before) const = 0;
  virtual Ref RefTo(const ExampleGroup& group, int64_t before) const = 0;

  const int64_t limit_;
  const std::string too_long_;
  const std::vector<int64_t> measured_;
  std::vector<Ref> pool_;
  std::vector<int64_t> lengths_;  // At most `limit_`, or kLeftOut.

 private:
  // What `too_long` has cost.
  struct Loss {
    int64_t examples = 0, tokens = 0;
  };
  // Something to note once so many of the pool's groups are given.
  struct Divided {
    size_t groups;
    Loss loss;
    bool ends_epoch;
  };

  absl::Status Examine(Block block, Refs refs) override;
  int LeastBlock() const override { return 256; }
  void Clear();
  bool IsFull() const;
  Outcome Fill();
  void DividePool();
  void PassStretches();
  void LogLoss();

  const std::string method_;
  const int64_t groups_in_pool_;
  int64_t tokens_ = 0;
  bool is_divided_ = false;
  std::vector<int64_t> excess_;  // By example, its tokens that are left out.
  std::vector<ExampleGroup> groups_;
  std::deque<Divided> stretches_;  // Those that are not yet given.
  Loss loss_;                      // In this epoch, since any restore.
  bool keeps_whole_ = false, is_restored_ = false;
  // A pass whose bookmark lacks this goes on grouping as it has begun.
  bool uses_own_lanes_ = true;
  int64_t before_ = 0;  // The groups of earlier pools.
  size_t given_ = 0;    // Of this pool's groups.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_POOLING_STAGE_H_
