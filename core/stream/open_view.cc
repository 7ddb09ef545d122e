#include "core/stream/open_view.h"

#include <algorithm>
#include <optional>

#include "core/decode/decoder.h"
#include "core/fetch/cursor.h"

namespace tfsnap {

// What random access keeps from call to call.
struct OpenView::Lookup {
  Lookup(View parsed, RowSize row)
      : view(std::move(parsed)), cursor(&view, row) {}

  std::mutex mu;  // Guards the rest, but for a decoder that is made.
  View view;
  Cursor cursor;
  std::optional<Decoder> decoders[2];  // For an element, and for a batch.
};

// What it keeps for one process.
struct OpenView::Opened {
  std::mutex mu;  // Guards the rest, and is held during reads.
  View view;
  std::unique_ptr<Lookup> lookup;
};

OpenView::OpenView(ViewSource source)
    : source_(std::make_shared<ViewSource>(std::move(source))) {}

OpenView::~OpenView() = default;

absl::StatusOr<std::shared_ptr<OpenView>> OpenView::Of(ViewSource source) {
  TFSNAP_TRY(source.Finish());
  std::shared_ptr<OpenView> self(new OpenView(std::move(source)));
  TFSNAP_TRY(self->opened().status());
  return self;
}

absl::StatusOr<OpenView::Opened*> OpenView::opened() const {
  if (std::lock_guard lock(opened_mu_); opened_.is_here()) return &*opened_;
  TFSNAP_ASSIGN(View view, source_->NewView());
  std::lock_guard lock(opened_mu_);
  if (!opened_.is_here()) {
    opened_.emplace();
    opened_->view = std::move(view);
  }
  return &*opened_;
}

int64_t OpenView::Length() const {
  const absl::StatusOr<Opened*> here = opened();
  if (!here.ok()) return kUnknownLength;
  std::lock_guard lock((*here)->mu);
  if ((*here)->view.needs_indexing()) return kUnknownLength;
  (*here)->view.root->Refresh().IgnoreError();
  const Extent extent = (*here)->view.root->extent();
  if (!extent.complete) return kUnknownLength;
  return extent.count >= kEndless ? kInfiniteLength : extent.count;
}

absl::StatusOr<std::vector<Chunk*>> OpenView::ListChunks() const {
  TFSNAP_ASSIGN(Opened * here, opened());
  std::lock_guard lock(here->mu);
  const absl::Status status = here->view.root->Refresh();
  if (absl::IsDataLoss(status)) return status;
  return here->view.lists[0]->chunks();
}

absl::Status OpenView::Gather(std::vector<int64_t> items, bool as_batch,
                              IsCancelled is_cancelled, Arrays* out) const {
  if (items.empty() || (!as_batch && items.size() > 1))
    return InvalidArgument("Index with an integer, or a list of one or more.");
  TFSNAP_ASSIGN(Opened * here, opened());
  std::unique_lock view_lock(here->mu);
  if (!here->lookup) {
    TFSNAP_ASSIGN(View view, source_->NewView());
    for (SnapshotList* list : view.lists) list->NeedFinalOrder();
    here->lookup = std::make_unique<Lookup>(std::move(view), source_->row_size);
  }
  view_lock.unlock();

  Lookup& lookup = *here->lookup;
  const auto ends = std::minmax_element(items.begin(), items.end());
  const auto is_ready = [&] {
    const Extent extent = lookup.view.root->extent();
    return extent.complete || (*ends.first >= 0 && *ends.second < extent.count);
  };
  std::unique_lock lock(lookup.mu);
  if (!is_ready()) {
    lock.unlock();
    TFSNAP_TRY(Wait(source_->timeout, is_cancelled, [&] {
      std::lock_guard polling(lookup.mu);
      return lookup.view.Poll(is_ready);
    }));
    lock.lock();
  }

  const int64_t size = lookup.view.root->extent().count;
  for (int64_t& item : items) {
    if (item >= size || item < (size < kEndless ? -size : 0)) {
      return absl::OutOfRangeError(absl::StrCat(
          "Index ", item, " is out of range for a dataset of ",
          size < kEndless ? absl::StrCat(size) : "endless", " elements."));
    }
    if (item < 0) item += size;
  }
  TFSNAP_ASSIGN(PlannedElement planned,
                lookup.cursor.Gather(items, Dims(as_batch, items.size())));
  std::optional<Decoder>& decoder = lookup.decoders[as_batch];
  if (!decoder) {
    std::vector<ColumnSpec> specs = source_->columns;
    for (ColumnSpec& spec : specs) {
      if (as_batch) spec.shape = spec.shape.Batched();
    }
    decoder.emplace(specs, planned.batch.size(), lookup.view,
                    kShuffleIndexBlocks);
  }
  lock.unlock();
  return decoder->Decode(planned.batch, std::move(planned.by_read), out);
}

}  // namespace tfsnap
