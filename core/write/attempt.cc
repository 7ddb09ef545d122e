#include "core/write/attempt.h"

#include <pthread.h>

#include <algorithm>

#include "absl/time/clock.h"
#include "core/base/process.h"
#include "core/base/timing.h"
#include "core/order/random.h"

namespace tfsnap {
namespace {

constexpr int64_t kChunkBytes = 128 << 20;
constexpr int64_t kFirstElements = 4096;
constexpr size_t kLongestNote = 2048;

// Readers see an element only once its chunk is closed. So chunks close fast
// until there is surely enough for a first batch. After that they stay open
// ever longer, so that a slow week-long save is not millions of files.
absl::Duration MaxAge(const Staging& staging, absl::Time now) {
  if (staging.staged_elements < kFirstElements) return timing::kShortestChunk;
  return std::clamp((now - staging.started) / 8, timing::kShortestChunk,
                    absl::Minutes(5));
}

}  // namespace

void Attempt::Begin() {
  clockid_t clock;
  if (pthread_getcpuclockid(pthread_self(), &clock) != 0) return;
  std::lock_guard lock(position_mu_);
  thread_.emplace(clock);
}

absl::Status Attempt::Add(const EncodedElement& element,
                          std::optional<int64_t> input, bool compares_values) {
  std::lock_guard lock(mu_);
  TFSNAP_TRY(status_);
  hash_ = input ? Hash(hash_ >> 32, *input) << 32 |
                      uint32_t(element.ExtendHash(uint32_t(hash_)))
                : element.ExtendHash(hash_);
  if (++seen_ < task_.committed) return absl::OkStatus();
  if (seen_ == task_.committed) {
    const uint64_t difference =
        std::exchange(hash_, task_.committed_hash) ^ task_.committed_hash;
    const bool differs = difference >> (input && !compares_values ? 32 : 0);
    return differs ? ReplayDiffers() : absl::OkStatus();
  }
  if (!chunk_) {
    chunk_name_ = absl::StrCat(task_.part, "-", absl::Hex(RandomNumber()));
    chunk_.emplace(absl::StrCat(staging_->folder, "/", chunk_name_),
                   staging_->compression, element.tokens().size());
    chunk_opened_ = timing::Now();
  }
  status_ = chunk_->Add(element);
  if (status_.ok() && chunk_->raw_bytes() >= kChunkBytes) status_ = Stage(0);
  if (missed_tick_.load(std::memory_order_relaxed)) StageIfOld();
  return status_;
}

void Attempt::Skipped(absl::string_view input, absl::string_view error) {
  std::lock_guard lock(mu_);
  for (const absl::string_view text : {input, error}) {
    const size_t end = text.find_first_of(absl::string_view("\n\0", 2));
    skipped_.push_back('\0');
    absl::StrAppend(&skipped_, text.substr(0, std::min(end, kLongestNote)));
  }
}

absl::Status Attempt::Finish(bool source_ended) {
  std::lock_guard lock(mu_);
  TFSNAP_TRY(status_);
  if (seen_ < task_.committed) return ReplayDiffers();
  return status_ = Stage(Commit::kEndsPart |
                         (source_ended ? Commit::kEndsSource : 0));
}

void Attempt::Fail(const absl::Status& error, bool of_host) {
  std::lock_guard lock(mu_);
  // Only an error from writing is in `status_` already.
  of_host |= std::exchange(status_, error) == error;
  Receipt receipt = NewReceipt(replay_differs_ ? Receipt::kReplayDiffers
                               : of_host       ? Receipt::kHostFailed
                                               : Receipt::kFailed);
  receipt.error_code = error.raw_code();
  receipt.text = std::string(error.message());
  staging_->send(receipt);
}

// A write that is stuck has the lock, and must not hold up other attempts.
void Attempt::Tick() {
  missed_tick_ = true;
  if (std::unique_lock lock(mu_, std::try_to_lock); lock) StageIfOld();
}

void Attempt::StageIfOld() {
  missed_tick_ = false;
  const absl::Time now = timing::Now();
  if (status_.ok() && chunk_ && now - chunk_opened_ >= MaxAge(*staging_, now)) {
    status_ = Stage(0);
  }
}

void Attempt::SendAlive(absl::string_view process) {
  std::lock_guard lock(position_mu_);
  // A thread that computes is not stuck, though it may have no element to show,
  // as while it fills a shuffle's buffer.
  if (thread_ && thread_->HasWorked()) NoteWork();
  Receipt receipt = NewReceipt(Receipt::kAlive);
  receipt.commit.elements = seen_ + other_work_;
  receipt.text = std::string(process);
  if (receipt.commit.elements != progress_) progressed_ = timing::Now();
  progress_ = receipt.commit.elements;
  staging_->send(receipt);
}

absl::Duration Attempt::StuckFor() {
  std::lock_guard lock(position_mu_);
  return timing::Now() - progressed_;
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
  receipt.text += skipped_;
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
