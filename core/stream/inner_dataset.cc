#include "core/stream/inner_dataset.h"

#include "core/base/interrupts.h"

namespace tfsnap {

absl::Status InnerDataset::MoveTo(int64_t position) {
  if (!reader_ || reader_->position() > position) {
    TFSNAP_ASSIGN(reader_, kind_.Open(input_, *outer_));
  }
  return reader_->SkipTo(position);
}

absl::Status InnerDataset::ReadAt(int64_t position, InnerBlock* block) {
  TFSNAP_TRY(MoveTo(position));
  block->positions = {position};
  TFSNAP_TRY(reader_->Read(/*many=*/false, block));
  if (block->size() > 0) return absl::OkStatus();
  return FailedPrecondition(
      "The iterator's state names an element that its inner dataset does not "
      "have. "
      "Build the dataset as it was, or start afresh.");
}

InnerDataset::Piece InnerDataset::Read() {
  Piece piece{nullptr, {}, position_};
  if (position_ == InnerReader::kEnded) return piece;
  auto block = std::make_shared<InnerBlock>();
  block->outer = outer_;
  block->positions = {position_};
  try {
    piece.error = MoveTo(position_);
    piece.was_opened = reader_ != nullptr;
    const bool is_there = piece.error.ok();
    if (is_there) piece.error = reader_->Read(/*many=*/true, block.get());
    if (!MayPass(piece.error))
      position_ = is_there ? reader_->position() : InnerReader::kEnded;
  } catch (const std::bad_alloc&) {
    piece.error = Passing(absl::ResourceExhaustedError(
        "tfsnap has run out of memory. Use a smaller buffer for `shuffle`, or "
        "a smaller `cycle_length`."));
  }
  if (piece.error.ok() && block->size() > 0) piece.block = std::move(block);
  if (piece.error.ok() && !piece.block) position_ = InnerReader::kEnded;
  if (MayPass(piece.error) || position_ == InnerReader::kEnded) reader_.reset();
  piece.end = position_;
  return piece;
}

InnerDataset::Piece InnerDataset::Take() {
  std::unique_lock lock(mu_, std::defer_lock);
  const absl::Status waited = WaitInSteps([&](auto step) {
    lock.lock();
    if (changed_.wait_for(lock, step,
                          [&] { return !ready_.empty() || !is_reading_; }))
      return true;
    lock.unlock();
    return false;
  });
  if (!waited.ok()) return {nullptr, waited};
  if (!ready_.empty()) {
    Piece piece = std::move(ready_.front());
    ready_.pop_front();
    return piece;
  }
  is_reading_ = true;
  lock.unlock();
  Piece piece = Read();
  lock.lock();
  is_reading_ = false;
  return piece;
}

// After an error or the end, it is for the stream to go on.
bool InnerDataset::WantsMore() const {
  constexpr size_t kPiecesAhead = 2;
  return !is_reading_ && ready_.size() < kPiecesAhead &&
         (ready_.empty() || ready_.back().block);
}

void InnerDataset::ReadAhead(ThreadPool& pool,
                             const std::atomic<bool>& is_stopped) {
  if (std::lock_guard lock(mu_);
      !WantsMore() || std::exchange(is_scheduled_, true))
    return;
  pool.Schedule([weak = weak_from_this(), &is_stopped] {
    const std::shared_ptr<InnerDataset> self = weak.lock();
    if (!self) return;
    const InBackground background;
    const CancelScope scope([&] { return is_stopped.load(); });
    std::unique_lock lock(self->mu_);
    while (!is_stopped && self->WantsMore()) {
      self->is_reading_ = true;
      lock.unlock();
      Piece piece = self->Read();
      lock.lock();
      self->is_reading_ = false;
      self->ready_.push_back(std::move(piece));
      self->changed_.notify_all();
    }
    self->is_scheduled_ = false;
  });
}

}  // namespace tfsnap
