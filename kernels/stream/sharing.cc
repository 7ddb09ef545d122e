#include "kernels/stream/sharing.h"

#include "absl/algorithm/container.h"
#include "kernels/format/shuffle_order.h"
#include "kernels/stream/collation.h"

namespace tfsnap {
namespace {

int64_t ShareStart(int64_t share, int64_t rows, int64_t total) {
  return share * (rows / total) + std::min(share, rows % total);
}

// A scalar belongs to the batch as a whole, and goes to every host.
absl::StatusOr<int64_t> RowsIn(const Cells& batch) {
  int64_t rows = -1;
  for (const Cell& cell : batch) {
    if (cell.shape.dims() == 0) continue;
    if (rows >= 0 && rows != cell.shape.dim_size(0)) {
      return InvalidArgument(
          "A batch cannot be shared out, since its tensors have ", rows,
          " and ", cell.shape.dim_size(0),
          " rows. Give them the same first dimension.");
    }
    rows = cell.shape.dim_size(0);
  }
  return std::max<int64_t>(rows, 0);
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> TensorsOf(const Table& table, int64_t i) {
  std::vector<Tensor> tensors;
  tensors.reserve(table.size());
  for (const Values& column : table) {
    TFSNAP_ASSIGN(tensors.emplace_back(), column[i].AsTensor());
  }
  return tensors;
}

std::vector<Sharing::Share> Sharing::Divide(Ref batch) const {
  if (total <= 1) return {{std::move(batch)}};
  const auto whole = std::make_shared<DividedElement>(batch);
  if (by_rows) {
    std::vector<Ref>& rows = batch.As<RowGroup>().rows;
    const auto by_lane = [](const Ref& a, const Ref& b) {
      return LaneRank(a.lane) < LaneRank(b.lane);
    };
    if (absl::c_any_of(rows, std::mem_fn(&Ref::lane)))
      absl::c_stable_sort(rows, by_lane);
  }
  std::vector<Share> shares;
  for (int64_t number = first; number < first + taken; ++number) {
    Share& share = shares.emplace_back(Share{{}, whole, number});
    if (!by_rows) continue;
    const RowGroup& group = batch.As<RowGroup>();
    const auto start = [&](int64_t n) {
      return group.rows.begin() + ShareStart(n, group.rows.size(), total);
    };
    // A share with no rows takes its shapes from the whole, which is then tiny.
    if (start(number) == start(number + 1)) continue;
    share = {RowGroup::Of({start(number), start(number + 1)}, group.width)};
    share.ref.As<RowGroup>().whole =
        std::static_pointer_cast<RowGroup>(batch.origin);
  }
  return shares;
}

absl::StatusOr<std::vector<Tensor>> Sharing::Compute(Stage& top,
                                                     const Share& share) const {
  if (!share.whole) {
    TFSNAP_ASSIGN(const Table table,
                  top.Compute({&share.ref, 1}, Request::All(top.columns())));
    return TensorsOf(table, 0);
  }
  TFSNAP_ASSIGN(const Cells* batch, share.whole->Get(top));
  TFSNAP_ASSIGN(const int64_t rows, by_rows ? 0 : RowsIn(*batch));
  const int64_t start = ShareStart(share.number, rows, total);
  const int64_t count = ShareStart(share.number + 1, rows, total) - start;
  std::vector<Tensor> tensors;
  for (const Cell& cell : *batch) {
    if (count == 0 && cell.dtype == tensorflow::DT_VARIANT) {
      tensors.push_back(empty_batch[tensors.size()]);
    } else {
      TFSNAP_ASSIGN(
          tensors.emplace_back(),
          (cell.shape.dims() ? cell.Rows(start, count) : cell).AsTensor());
    }
  }
  return tensors;
}

}  // namespace tfsnap
