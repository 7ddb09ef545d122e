#include "kernels/write/attempt.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "kernels/common/timing.h"
#include "tensorflow/core/platform/random.h"

namespace tfsnap {
namespace {

constexpr int64_t kChunkBytes = 128 << 20;
constexpr int64_t kFirstElements = 4096;

// Readers see an element only once its chunk is closed. So chunks close fast
// until there is surely enough for a first batch. After that they stay open
// ever longer, so that a slow week-long save is not millions of files.
absl::Duration MaxAge(const Staging& staging, absl::Time now) {
  if (staging.staged_elements < kFirstElements) return timing::kShortestChunk;
  return std::clamp((now - staging.started) / 8, timing::kShortestChunk,
                    absl::Minutes(5));
}

}  // namespace

absl::Status Attempt::Add(const std::vector<tensorflow::Tensor>& element) {
  TFSNAP_TRY(encoded_.Encode(element));
  std::lock_guard lock(mu_);
  TFSNAP_TRY(status_);
  hash_ = encoded_.ExtendHash(hash_);
  if (++seen_ <= task_.committed) {
    const bool differs =
        seen_ == task_.committed && hash_ != task_.committed_hash;
    return differs ? ReplayDiffers() : absl::OkStatus();
  }
  if (!chunk_) {
    chunk_name_ =
        absl::StrCat(task_.part, "-", absl::Hex(tensorflow::random::New64()));
    chunk_.emplace(absl::StrCat(staging_->folder, "/", chunk_name_),
                   staging_->compression, element.size());
    chunk_opened_ = absl::Now();
  }
  status_ = chunk_->Add(encoded_);
  if (status_.ok() && chunk_->raw_bytes() >= kChunkBytes) status_ = Stage(0);
  return status_;
}

absl::Status Attempt::Finish(bool source_ended) {
  std::lock_guard lock(mu_);
  TFSNAP_TRY(status_);
  if (seen_ < task_.committed) return ReplayDiffers();
  return Stage(Commit::kEndsPart | (source_ended ? Commit::kEndsSource : 0));
}

void Attempt::Fail(const absl::Status& error) {
  std::lock_guard lock(mu_);
  status_ = error;
  Receipt receipt =
      NewReceipt(replay_differs_ ? Receipt::kReplayDiffers : Receipt::kFailed);
  receipt.error_code = error.raw_code();
  receipt.text = error.message();
  staging_->send(receipt);
}

void Attempt::Tick() {
  std::lock_guard lock(mu_);
  const absl::Time now = absl::Now();
  if (status_.ok() && chunk_ && now - chunk_opened_ >= MaxAge(*staging_, now)) {
    status_ = Stage(0);
  }
}

void Attempt::SendAlive() {
  std::lock_guard lock(position_mu_);
  staging_->send(NewReceipt(Receipt::kAlive));
}

Receipt Attempt::NewReceipt(Receipt::Kind kind) {
  Receipt receipt;
  receipt.kind = kind;
  receipt.first = first_;
  receipt.hash_before = hash_before_;
  receipt.commit.part = task_.part;
  return receipt;
}

absl::Status Attempt::Stage(uint32_t flags) {
  Receipt receipt = NewReceipt(Receipt::kStaged);
  receipt.commit.flags = flags;
  receipt.commit.content_hash = hash_;
  if (chunk_) {
    const absl::Status finished = chunk_->Finish(&receipt.commit);
    chunk_.reset();
    TFSNAP_TRY(finished);
    receipt.text = chunk_name_;
    staging_->staged_elements += receipt.commit.elements;
  }
  std::lock_guard lock(position_mu_);
  first_ = seen_;
  hash_before_ = hash_;
  staging_->send(receipt);
  return absl::OkStatus();
}

absl::Status Attempt::ReplayDiffers() {
  replay_differs_ = true;
  return FailedPrecondition("The replay differs from the committed elements.");
}

}  // namespace tfsnap
