// "share FIRST TAKEN TOTAL BY_ROWS EMPTY": divides each batch into TOTAL
// shares, and gives TAKEN of them from FIRST on. It is the only stage that does
// so.
//
// BY_ROWS says that the stages since the batch's own treat each row by itself,
// so that a share is computed alone. The rows are then sorted by lane, so that
// a host gets the same lanes in every batch and reads little that belongs to
// others. Without BY_ROWS, a share is a slice of the computed batch.
//
// EMPTY is a list with a tensor for each column of a share with no rows. It is
// followed by whether those have the shapes of all batches.
#ifndef TFSNAP_CORE_STREAM_STAGES_SHARE_H_
#define TFSNAP_CORE_STREAM_STAGES_SHARE_H_

#include <vector>

#include "core/stream/arguments.h"

namespace tfsnap {

// The rows of a batch, in the order in which shares take them.
std::vector<int> RowsByLane(const std::vector<int>& lanes);
// Where a share begins among those.
inline int64_t ShareStart(int64_t share, int64_t rows, int64_t total) {
  return share * (rows / total) + std::min(share, rows % total);
}

// A batch's examples are all in the ref of its last share.
class ShareStage : public Stage {
 public:
  explicit ShareStage(Arguments& arguments);

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override;
  Key KeyOf(const Ref& ref) const override;
  ViewStage* Stored() override { return nullptr; }
  Gives gives() const override { return Gives::kOther; }
  bool chooses() const override { return false; }

  // The one that it has taken last.
  const Ref& batch() const { return batch_; }
  std::string hosts() const {
    return absl::StrCat("hosts ", first_, " ", taken_, " ", total_);
  }
  void DropParts() override {
    shares_.clear();
    undivided_ = false;
  }

 private:
  struct Share;

  Outcome Choose(Ref* ref) override;
  absl::Status Divide();
  absl::StatusOr<Ref> PartOf(absl::Span<const int> rows) const;
  absl::StatusOr<Arrays> ComputeOne(const Share& share) const;

  const int64_t first_, taken_, total_;
  const bool by_rows_;
  const Arrays empty_;
  const bool empty_fits_;
  Ref batch_;
  bool undivided_ = false;  // After an error that may pass.
  std::deque<Ref> shares_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_STAGES_SHARE_H_
