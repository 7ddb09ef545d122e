#include "core/stream/collation.h"

#include "absl/algorithm/container.h"
#include "core/stream/view_stage.h"

namespace tfsnap {
namespace {

class Stacking : public ColumnCollation {
  absl::StatusOr<Array> Collate(int column, Values& rows, Values&,
                                int64_t) const override {
    return rows.AsBatch(column);
  }
};

}  // namespace

Collation::Collation(Arguments& arguments, Stage& input) : input_(input) {
  for (int c = 0; c < input.columns(); ++c) {
    const std::string kind = arguments.Word();
    only_stacks_ &= kind == "stack";
    if (kind == "pad") {
      columns_.push_back(ParsePadding(arguments));
    } else if (kind == "ragged") {
      columns_.push_back(ParseRaggedStacking(arguments));
    } else {
      arguments.Check(kind == "stack");
      columns_.push_back(std::make_unique<Stacking>());
    }
  }
}

absl::StatusOr<Arrays> Collation::Collate(const RowGroup& group,
                                          const Request& request) const {
  if (ViewStage* reading = only_stacks_ ? input_.Stored() : nullptr;
      reading && !absl::c_linear_search(request.wanted, false)) {
    return reading->Stack(group.rows);
  }
  TFSNAP_ASSIGN(Table rows,
                input_.Compute(group.rows, {request.wanted, request.peek}));
  Table whole(columns_.size());
  Request shapes{request.wanted, /*peek=*/true, /*shapes_only=*/true};
  for (size_t c = 0; c < columns_.size(); ++c) {
    shapes.wanted[c] =
        request.wanted[c] && group.whole && columns_[c]->NeedsWhole();
  }
  if (absl::c_linear_search(shapes.wanted, true)) {
    TFSNAP_ASSIGN(whole, input_.Compute(group.whole->rows, shapes));
  }
  Arrays batch(columns_.size());
  for (size_t c = 0; c < columns_.size(); ++c) {
    if (!request.wanted[c]) continue;
    TFSNAP_ASSIGN(
        batch[c],
        columns_[c]->Collate(c, rows[c], shapes.wanted[c] ? whole[c] : rows[c],
                             group.width));
  }
  return batch;
}

absl::StatusOr<Table> Collation::Compute(Refs batches,
                                         const Request& request) const {
  std::vector<Arrays> cells(columns_.size());
  for (const Ref& ref : batches) {
    TFSNAP_ASSIGN(Arrays batch, Collate(ref.As<RowGroup>(), request));
    for (size_t c = 0; c < cells.size(); ++c) {
      if (request.wanted[c]) cells[c].emplace_back(std::move(batch[c]));
    }
  }
  Table table;
  for (Arrays& column : cells) table.emplace_back(std::move(column));
  return table;
}

void Collation::SaveRef(const Ref& batch, BookmarkWriter* out) const {
  const RowGroup& group = batch.As<RowGroup>();
  out->Put(group.width + 1);
  out->Put(group.rows.size());
  for (const Ref& row : group.rows) input_.SaveRef(row, out);
}

Ref Collation::RestoreRef(BookmarkReader* in) const {
  const int64_t width = in->Get() - 1;
  std::vector<Ref> rows;
  for (size_t n = in->GetCount(); n > 0 && in->ok(); --n)
    rows.push_back(input_.RestoreRef(in));
  if (rows.empty()) in->Fail();
  return RowGroup::Of(std::move(rows), width);
}

}  // namespace tfsnap
