#include "core/stream/view_stage.h"

#include "absl/algorithm/container.h"
#include "absl/strings/str_split.h"
#include "core/base/host.h"
#include "core/base/size_of.h"
#include "core/format/record.h"

namespace tfsnap {

ViewStage::ViewStage(Arguments& arguments)
    : Stage(arguments.context(), nullptr),
      source_(arguments.ViewInput()),
      opened_(arguments.Flag()),
      slot_(arguments.Slot()) {
  const std::vector<int64_t> pairs = arguments.Ints(0);
  if (!arguments.Check(pairs.size() % 2 == 0)) return;
  ViewSource marked = *source_;
  marked.steps.push_back("items");
  auto view = marked.NewView();
  if (!arguments.Check(view.ok() && (!opened_ || view->batch_levels == 1)))
    return;
  view_ = *std::move(view);
  for (size_t i = 0; i < pairs.size(); i += 2) {
    if (arguments.Check(pairs[i] < absl::c_count(view_.order_steps, ',') &&
                        pairs[i + 1] < context_.passes.size()))
      slots_[pairs[i]] = pairs[i + 1];
  }
  cursor_.emplace(&view_, source_->row_size);
  decodes_items_ =
      view_.batch_levels ? !opened_ : context_.program.stages.size() == 1;
  composes_rows_ =
      view_.window > 0 ||
      absl::c_any_of(view_.lists, std::mem_fn(&SnapshotList::row_length));
  context_.reads_all &= !view_.zips;
  std::vector<ColumnSpec> decoded = specs_ = source_->columns;
  for (size_t c = 0; c < specs_.size() && !decodes_items_; ++c) {
    PartialShape& shape = specs_[c].shape;
    if (opened_) shape = shape.Unbatched();
    decoded[c].shape = shape.Batched();
    stacks_ &= shape.IsKnown() && specs_[c].dtype != DType::kVariant;
  }
  // A host's share of a batch has fewer rows.
  for (size_t c = 0; c < specs_.size() && decodes_items_ && view_.batch_levels;
       ++c) {
    if (decoded[c].shape.rank() > 0)
      decoded[c].shape = decoded[c].shape.Unbatched().Batched();
  }
  decoder_.emplace(decoded, decodes_items_ ? view_.batch_levels : 1, view_,
                   IndexBlocks(view_));
}

void ViewStage::Describe(ChoosingSteps* out) const {
  const std::vector<std::string> steps = absl::StrSplit(view_.order_steps, ',');
  for (size_t step = 0; step + 1 < steps.size(); ++step)
    out->Add(steps[step], slots_.count(step) ? slots_.at(step) : -1);
  out->Add(steps.back(), slot_);
}

absl::Status ViewStage::PlanItem(ItemGroup* items, bool with_reads) {
  PlannedElement& planned = items->planned;
  items->count = 1;
  items->whole = true;
  TFSNAP_TRY(cursor_->Next(&planned));
  if (!context_.divides_view)
    return cursor_->PlanReads(planned.ranges, &planned.by_read, &items->bytes);
  ItemRanges rows;
  rows.reserve(planned.batch.empty() ? 1 : planned.batch[0]);
  for (ItemRange range : planned.ranges) {
    const int64_t end = range.first + std::exchange(range.count, 1);
    for (; range.first < end; ++range.first) rows.push_back(range);
  }
  planned.ranges = std::move(rows);
  for (size_t row = 0; with_reads && row < planned.ranges.size(); ++row) {
    if (row == 0) items->row_starts = {0};
    TFSNAP_TRY(cursor_->PlanReads({&planned.ranges[row], 1}, &planned.by_read,
                                  &items->bytes));
    items->row_starts.push_back(planned.by_read.size());
  }
  return absl::OkStatus();
}

Ref ViewStage::RefTo(const std::shared_ptr<ItemGroup>& items, int64_t index) {
  int64_t examples = 1;
  for (const int64_t size : items->planned.batch) examples *= size;
  return {items, index, examples};
}

absl::StatusOr<Ref> ViewStage::PartOf(const ItemGroup& batch,
                                      absl::Span<const int> rows) {
  auto part = std::make_shared<ItemGroup>();
  part->stage = this;
  part->pass = batch.pass;
  part->whole = true;
  PlannedElement& planned = part->planned;
  planned.batch = {static_cast<int64_t>(rows.size())};
  planned.ranges.reserve(rows.size());
  for (const int row : rows) {
    planned.ranges.push_back(batch.planned.ranges[row]);
    if (batch.row_starts.empty()) continue;
    const auto reads = batch.planned.by_read.begin();
    planned.by_read.insert(planned.by_read.end(), reads + batch.row_starts[row],
                           reads + batch.row_starts[row + 1]);
  }
  if (batch.row_starts.empty())
    TFSNAP_TRY(cursor_->PlanReads(planned.ranges, &planned.by_read,
                                  &context_.planned_bytes));
  if (loader().ReadsWait() && !view_.zips) loader().LoadAhead(planned.by_read);
  return RefTo(part);
}

std::vector<RowsInRead> ViewStage::ReadsOf(Refs refs) const {
  std::vector<RowsInRead> by_read;
  by_read.reserve(refs.size());
  for (size_t i = 0; i < refs.size(); ++i) {
    const Ref& ref = refs[i];
    const ItemGroup& items = ref.As<ItemGroup>();
    if (items.whole) {
      const auto& all = items.planned.by_read;
      if (ref.index == 0) by_read.insert(by_read.end(), all.begin(), all.end());
      continue;
    }
    RowsInRead& rows = by_read.emplace_back(items.planned.by_read[0]);
    rows.first += ref.index;
    rows.in_chunk += ref.index;
    for (rows.count = 1;
         i + 1 < refs.size() && refs[i + 1].origin == ref.origin &&
         refs[i + 1].index == ref.index + rows.count;
         ++i) {
      ++rows.count;
    }
    // The decoder reads what is alone into place, which spares only whole
    // groups a second read of their blocks.
    rows.alone &= rows.count == items.count;
    if (items.unheld && rows.read) {
      rows.read = std::make_shared<BlockRead>(
          &rows.read->chunk(), -1, rows.in_chunk, rows.in_chunk + rows.count,
          items.bytes / items.count * rows.count);
    }
  }
  return by_read;
}

absl::StatusOr<Arrays> ViewStage::Stack(Refs refs) {
  const Working working(*this);
  Arrays tensors;
  TFSNAP_TRY(FromReading(decoder_->Decode({static_cast<int64_t>(refs.size())},
                                          ReadsOf(refs), &tensors)));
  return tensors;
}

absl::StatusOr<Table> ViewStage::ComputeOwn(Refs refs, const Request& request) {
  const auto wanted = absl::c_count(request.wanted, true);
  if (wanted == 0 && request.peek) return Table(columns());
  if (decodes_items_) return ComputeItems(refs);
  if (request.shapes_only && !composes_rows_) {
    TFSNAP_ASSIGN(Table shapes, ShapesFromIndexes(refs, request));
    if (!shapes.empty()) return shapes;
  }
  if (!composes_rows_ && !(stacks_ && wanted == columns()))
    return ComputeCells(refs, request);
  TFSNAP_ASSIGN(Arrays tensors, Stack(refs));
  Table table;
  for (Array& tensor : tensors) table.emplace_back(std::move(tensor));
  return table;
}

absl::StatusOr<Arrays> ViewStage::Consume(const Ref& item) {
  const Working working(*this);
  PlannedElement& planned = item.As<ItemGroup>().planned;
  Arrays tensors;
  TFSNAP_TRY(FromReading(
      decoder_->Decode(planned.batch, std::move(planned.by_read), &tensors)));
  return tensors;
}

absl::StatusOr<Table> ViewStage::ComputeItems(Refs refs) {
  std::vector<Arrays> cells(columns());
  for (const Ref& ref : refs) {
    const PlannedElement& planned = ref.As<ItemGroup>().planned;
    Arrays tensors;
    TFSNAP_TRY(FromReading(
        decoder_->Decode(planned.batch, planned.by_read, &tensors)));
    for (int c = 0; c < columns(); ++c)
      cells[c].emplace_back(std::move(tensors[c]));
  }
  return Table(cells.begin(), cells.end());
}

// Plain values stay where they are in the read, unless the cell must own them.
absl::Status ViewStage::AddCell(absl::string_view record, int column, bool own,
                                Arrays* cells) const {
  const ColumnSpec& spec = specs_[column];
  WireTensor wire;
  if (!ParseFor(spec, record, &wire)) return MalformedTensor();
  Array& cell = cells->emplace_back();
  cell.shape = wire.dims;
  if (wire.dtype != spec.dtype || !spec.shape.Admits(cell.shape)) {
    return InvalidArgument(
        "it holds a tensor of another type or shape than the element_spec's ",
        NameOf(spec.dtype), spec.shape.Text());
  }
  if (own || wire.typed || !IsPlain(spec.dtype)) {
    const Dims single;
    Column decoded(spec, single, &*decoder_->loader().context().pool);
    TFSNAP_TRY(decoded.Add(record));
    TFSNAP_ASSIGN(cell, decoded.Finish());
    return absl::OkStatus();
  }
  TFSNAP_ASSIGN(absl::string_view values,
                PlainValues(wire, /*holder=*/nullptr));
  cell.dtype = spec.dtype;
  cell.data = const_cast<char*>(values.data());
  return absl::OkStatus();
}

absl::InlinedVector<int, 8> ViewStage::WantedOf(const RowsInRead& rows,
                                                const Request& request) const {
  const int skipped = rows.list->first_column(),
            first = 2 * view_.with_index + skipped;
  absl::InlinedVector<int, 8> wanted;
  for (int c = skipped ? first : 0; c < first + rows.list->width(); ++c) {
    if (request.wanted[c]) wanted.push_back(c);
  }
  return wanted;
}

absl::StatusOr<Table> ViewStage::ShapesFromIndexes(Refs refs,
                                                   const Request& request) {
  std::vector<Arrays> cells(columns());
  for (const RowsInRead& rows : ReadsOf(refs)) {
    for (const int c : WantedOf(rows, request)) {
      const int stored = c - 2 * view_.with_index - rows.list->first_column();
      if (stored < 0 || specs_[c].shape.rank() != 1) return Table();
      const auto index = loader().context().indexes.Get(&rows.read->chunk());
      TFSNAP_TRY(FromReading(index.status()));
      const auto lengths = (*index)->index.lengths.find(
          rows.list->ColumnsIn(rows.read->chunk())[stored]);
      if (lengths == (*index)->index.lengths.end()) return Table();
      cells[c].reserve(refs.size());
      for (int64_t i = 0; i < rows.count; ++i) {
        Array& cell = cells[c].emplace_back();
        cell.dtype = specs_[c].dtype;
        cell.shape.push_back(lengths->second[rows.in_chunk + i]);
      }
    }
  }
  return Table(std::make_move_iterator(cells.begin()),
               std::make_move_iterator(cells.end()));
}

absl::StatusOr<Table> ViewStage::ComputeCells(Refs refs,
                                              const Request& request) {
  const int first_stored = 2 * view_.with_index;
  const bool own = absl::c_any_of(
      refs, [](const Ref& ref) { return ref.As<ItemGroup>().unheld; });
  std::vector<RowsInRead> by_read = ReadsOf(refs);
  if (view_.zips) {  // A side of which nothing is wanted is not read.
    const auto is_unwanted = [&](const RowsInRead& rows) {
      return WantedOf(rows, request).empty();
    };
    by_read.erase(std::remove_if(by_read.begin(), by_read.end(), is_unwanted),
                  by_read.end());
  }
  if (loader().ReadsWait()) loader().LoadAhead(by_read);
  std::vector<Arrays> cells(columns());
  for (int c = 0; c < columns(); ++c)
    cells[c].reserve(request.wanted[c] ? refs.size() : 0);
  // Shuffled rows each miss the processor's cache. Here those misses overlap.
  for (const RowsInRead& rows : by_read) {
    if (!rows.read) continue;
    TFSNAP_TRY(FromReading(loader().Load(rows.read.get())));
    __builtin_prefetch(
        &rows.read->starts()[rows.in_chunk - rows.read->first_unit()]);
  }
  for (const RowsInRead& rows : by_read) {
    if (rows.read)
      __builtin_prefetch(
          rows.read->starts()[rows.in_chunk - rows.read->first_unit()]);
  }
  for (const RowsInRead& rows : by_read) {
    const auto wanted = WantedOf(rows, request);
    const int first_own = first_stored + rows.list->first_column();
    for (int64_t i = 0; i < rows.count; ++i) {
      for (const int c : wanted) {
        if (c < first_stored) {
          cells[c].push_back(Int64Scalar(c ? rows.first + i : rows.epoch));
          continue;
        }
        const char* record =
            rows.read->starts()[rows.in_chunk + i - rows.read->first_unit()];
        const Chunk& chunk = rows.read->chunk();
        if (chunk.has_plain_records()) {
          TFSNAP_ASSIGN(Array cell, NewArray(DType::kString, {}));
          host::SetString(cell.data, 0, NextPayload(&record));
          cells[c].push_back(std::move(cell));
          continue;
        }
        for (int n = rows.list->ColumnsIn(chunk)[c - first_own]; n > 0; --n)
          NextPayload(&record);
        TFSNAP_TRY(
            Blame(rows, AddCell(NextPayload(&record), c, own, &cells[c])));
      }
    }
  }
  Table table;
  for (Arrays& column : cells) table.emplace_back(std::move(column));
  return table;
}

}  // namespace tfsnap
