#include "core/stream/stages/share.h"

#include <numeric>

#include "core/base/size_of.h"
#include "core/order/shuffle_order.h"
#include "core/stream/collation.h"
#include "core/stream/divided_element.h"
#include "core/stream/view_stage.h"

namespace tfsnap {
namespace {

// A scalar belongs to the batch as a whole, and goes to every host.
absl::StatusOr<int64_t> RowsIn(const Arrays& batch) {
  int64_t rows = -1;
  for (const Array& cell : batch) {
    if (cell.shape.rank() == 0) continue;
    if (rows >= 0 && rows != cell.shape[0]) {
      return InvalidArgument(
          "A batch cannot be shared out, since its tensors have ", rows,
          " and ", cell.shape[0], " rows. Give them the same first dimension.");
    }
    rows = cell.shape[0];
  }
  return std::max<int64_t>(rows, 0);
}

}  // namespace

std::vector<int> RowsByLane(const std::vector<int>& lanes) {
  std::array<int, kLanes + 1> starts = {};
  for (const int lane : lanes) ++starts[LaneRank(lane) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int> rows(lanes.size());
  for (size_t row = 0; row < lanes.size(); ++row)
    rows[starts[LaneRank(lanes[row])]++] = row;
  return rows;
}

struct ShareStage::Share {
  int64_t number;
  Key key;
  Ref own = {};                                // If it is computed by itself.
  std::shared_ptr<DividedElement> whole = {};  // If it is cut from the batch.
};

ShareStage::ShareStage(Arguments& arguments)
    : Stage(arguments.context(), arguments.Input()),
      first_(arguments.Int(0, INT32_MAX)),
      taken_(arguments.Int(1, INT32_MAX)),
      total_(arguments.Int(first_ + taken_, kEndless)),
      by_rows_(arguments.Flag()),
      empty_(arguments.ArrayInputs()),
      empty_fits_(arguments.Flag()) {
  arguments.Check(SizeOf(empty_) == columns() &&
                  (!by_rows_ || input().gives() != Gives::kOther));
  context_.reads_all &= taken_ == total_;
  context_.divides_view = by_rows_ && input().gives() == Gives::kViewBatches;
}

absl::StatusOr<Ref> ShareStage::PartOf(absl::Span<const int> rows) const {
  if (input().gives() == Gives::kViewBatches) {
    auto& items = batch_.As<ViewStage::ItemGroup>();
    return items.stage->PartOf(items, rows);
  }
  const RowGroup& group = batch_.As<RowGroup>();
  std::vector<Ref> own;
  for (const int row : rows) own.push_back(group.rows[row]);
  Ref part = RowGroup::Of(std::move(own), group.width);
  part.As<RowGroup>().whole = std::static_pointer_cast<RowGroup>(batch_.origin);
  return part;
}

absl::Status ShareStage::Divide() {
  std::vector<int> lanes;
  if (by_rows_ && input().gives() == Gives::kViewBatches) {
    for (const ItemRange& row :
         batch_.As<ViewStage::ItemGroup>().planned.ranges)
      lanes.push_back(row.lane);
  } else if (by_rows_) {
    for (const Ref& row : batch_.As<RowGroup>().rows) lanes.push_back(row.lane);
  }
  const std::vector<int> rows = RowsByLane(lanes);
  std::shared_ptr<DividedElement> whole;
  std::deque<Ref> shares;
  for (int64_t number = first_; number < first_ + taken_; ++number) {
    Share share{number, input().KeyOf(batch_).Within(number)};
    const int64_t start = ShareStart(number, rows.size(), total_);
    const int64_t count = ShareStart(number + 1, rows.size(), total_) - start;
    if (count > 0) {
      TFSNAP_ASSIGN(share.own,
                    PartOf(absl::MakeConstSpan(rows).subspan(start, count)));
    } else if (!by_rows_ || !empty_fits_) {
      // A share with no rows takes its shapes from the whole, which is tiny.
      if (!whole) {
        TFSNAP_ASSIGN(Ref all, by_rows_ ? PartOf(rows) : batch_);
        whole = std::make_shared<DividedElement>(std::move(all));
      }
      share.whole = whole;
    }
    shares.push_back({std::make_shared<Share>(std::move(share)), 0, 0});
  }
  shares.back().examples = batch_.examples;
  shares_ = std::move(shares);
  return absl::OkStatus();
}

Outcome ShareStage::Choose(Ref* ref) {
  if (shares_.empty()) {
    if (!undivided_) {
      if (const Outcome outcome = input().Next(&batch_);
          outcome != Outcome::kElement)
        return outcome;
    }
    const absl::Status status = FromReading(Divide());
    undivided_ = MayPass(status);
    if (!status.ok()) return context_.Fail(status);
  }
  *ref = std::move(shares_.front());
  shares_.pop_front();
  return Outcome::kElement;
}

Key ShareStage::KeyOf(const Ref& ref) const { return ref.As<Share>().key; }

absl::StatusOr<Arrays> ShareStage::ComputeOne(const Share& share) const {
  if (share.own.origin) {
    TFSNAP_ASSIGN(const Table table,
                  input().Compute({&share.own, 1}, Request::All(columns())));
    return ElementOf(table, 0);
  }
  if (!share.whole) return empty_;
  TFSNAP_ASSIGN(const Arrays* batch, share.whole->Get(input()));
  TFSNAP_ASSIGN(const int64_t rows, by_rows_ ? 0 : RowsIn(*batch));
  const int64_t start = ShareStart(share.number, rows, total_);
  const int64_t count = ShareStart(share.number + 1, rows, total_) - start;
  Arrays cells;
  for (const Array& cell : *batch) {
    const bool is_empty = count == 0 && cell.dtype == DType::kVariant;
    cells.push_back(is_empty            ? empty_[cells.size()]
                    : cell.shape.rank() ? cell.Rows(start, count)
                                        : cell);
  }
  return cells;
}

absl::StatusOr<Table> ShareStage::ComputeOwn(Refs refs,
                                             const Request& request) {
  std::deque<Arrays> shares;
  std::vector<const Arrays*> elements;
  for (const Ref& ref : refs) {
    TFSNAP_ASSIGN(shares.emplace_back(), ComputeOne(ref.As<Share>()));
    elements.push_back(&shares.back());
  }
  return TableOf(elements, request.wanted);
}

TFSNAP_STAGE("share", ShareStage);

}  // namespace tfsnap
