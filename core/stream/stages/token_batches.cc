// "token_batches POOLING": the groups of batch_by_tokens, for a "collate" stage
// to pad.
#include "core/stream/collation.h"
#include "core/stream/pooling_stage.h"

namespace tfsnap {

namespace {

class TokenBatches : public PoolingStage {
 public:
  explicit TokenBatches(Arguments& arguments)
      : PoolingStage(arguments, "batch_by_tokens", /*groups=*/256) {}

  Gives gives() const override { return Gives::kRowGroups; }
  bool needs_collate() const override { return true; }

  // The refs are those of a group's rows.
  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    TFSNAP_ASSIGN(Table table, input().Compute(refs, request));
    for (const int64_t c : measured_) {
      if (too_long_ != "truncate" || !request.wanted[c]) continue;
      Arrays cells = table[c].cells();
      for (Array& cell : cells) {
        if (cell.shape.rank() && cell.shape[0] > limit_)
          cell = cell.Rows(0, limit_);
      }
      table[c] = Values(std::move(cells));
    }
    return table;
  }

 private:
  std::vector<ExampleGroup> Divide(const std::vector<int64_t>& lengths,
                                   const std::vector<uint64_t>&,
                                   const std::vector<int>&,
                                   int64_t) const override {
    return BatchByLength(lengths, limit_);
  }

  Ref RefTo(const ExampleGroup& group, int64_t) const override {
    std::vector<Ref> rows;
    for (const int32_t n : group) rows.push_back(pool_[n]);
    return RowGroup::Of(std::move(rows));
  }
};

TFSNAP_STAGE("token_batches", TokenBatches);

}  // namespace

}  // namespace tfsnap
