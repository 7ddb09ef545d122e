#include "core/stream/examining_stage.h"

#include <algorithm>

#include "core/base/timing.h"

namespace tfsnap {
namespace {

// Pending elements go into bookmarks, so a block stays small. At this size a
// call's fixed cost is already a small part.
constexpr int64_t kMostInBlock = 256;
// A block grows only while it takes less, so that costly rows come steadily.
constexpr absl::Duration kBlockTime = absl::Milliseconds(4);

std::optional<int64_t> VerdictIn(const Array& cell) {
  if (cell.shape.count() != 1) return std::nullopt;
  if (cell.dtype == DType::kBool) return *cell.data != 0;
  if (cell.dtype == DType::kInt32) return Load<int32_t>(cell.data);
  if (cell.dtype == DType::kInt64) return Load<int64_t>(cell.data);
  return std::nullopt;
}

}  // namespace

ExaminingStage::ExaminingStage(Arguments& arguments)
    : Stage(arguments.context(), arguments.Input()),
      most_in_block_(
          arguments.Flag()
              ? kMostInBlock
              : std::clamp<int64_t>(context_.program.block, 1, kMostInBlock)) {}

void ExaminingStage::StartPass() {
  pending_.clear();
  put_back_ = 0;
  Stage::StartPass();
}

void ExaminingStage::RememberIn(const std::shared_ptr<CachedPass>& cached,
                                int place) {
  if (cached_) return;  // Any later cache will do, and the first one stays.
  cached_ = cached;
  place_ = place;
}

void ExaminingStage::ListEarly(Early* early) const {
  for (const Examined& each : pending_) {
    if (each.ref.origin) early->emplace_back(&input(), &each.ref);
  }
}

void ExaminingStage::PutBack(std::vector<Ref> refs) {
  put_back_ = refs.size();
  for (; !refs.empty(); refs.pop_back())
    pending_.push_front({std::move(refs.back())});
}

Outcome ExaminingStage::TakeAhead() {
  while (pending_.size() < put_back_ + kMostInBlock) {
    Ref ref;
    const Outcome outcome = input().Next(&ref);
    if (outcome == Outcome::kEnd) break;
    if (outcome == Outcome::kNotYet || outcome == Outcome::kFailed)
      return outcome;
    pending_.push_back(outcome == Outcome::kLost
                           ? Examined{{}, -1, context_.error}
                           : Examined{std::move(ref)});
  }
  return Outcome::kElement;
}

// What was put back has decided earlier elements, and so must stay.
void ExaminingStage::DropGone() {
  Stage::DropGone();
  const auto is_gone = [&](const Examined& each) {
    return each.ref.origin && input().KeyOf(each.ref).is_gone;
  };
  pending_.erase(
      std::remove_if(pending_.begin() + put_back_, pending_.end(), is_gone),
      pending_.end());
}

Outcome ExaminingStage::PullBlock() {
  if (context_.OutOfTime()) return Outcome::kNotYet;
  const bool awaited = context_.awaited, needed = context_.needed;
  Outcome outcome = Outcome::kElement;
  for (int64_t examples = 0; examples < block_examples_;) {
    Ref ref;
    outcome = input().Next(&ref);
    if (outcome == Outcome::kLost) pending_.push_back({{}, -1, context_.error});
    if (outcome != Outcome::kElement) break;
    examples += ref.examples;
    pending_.push_back({std::move(ref)});
    context_.awaited = context_.needed = false;
  }
  context_.awaited = awaited;
  context_.needed = needed;
  if (pending_.empty()) return outcome;
  context_.starved = nullptr;
  return Outcome::kElement;
}

uint64_t ExaminingStage::CacheKey(const Ref& ref) const {
  const Key key = input().KeyOf(ref);
  return Hash(Hash(place_, key.pass), key.InPass());
}

void ExaminingStage::Recall() {
  std::lock_guard lock(cached_->mu);
  for (Examined& each : pending_) {
    if (!each.ref.origin) continue;
    const auto known = cached_->verdicts.find(CacheKey(each.ref));
    if (known != cached_->verdicts.end()) each.verdict = known->second;
  }
}

void ExaminingStage::Remember() {
  std::lock_guard lock(cached_->mu);
  for (const Examined& each : pending_) {
    if (each.ref.origin && each.error.ok())
      cached_->verdicts[CacheKey(each.ref)] = each.verdict;
  }
}

absl::Status ExaminingStage::ExamineOrSplit(Block block) {
  std::vector<Ref> refs;
  refs.reserve(block.size());
  for (const Examined* each : block) refs.push_back(each->ref);
  const Working working(*this);
  const absl::Status status = Examine(block, refs);
  if (status.ok() || MayPass(status)) return status;
  if (block.size() == 1) block[0]->error = status;
  for (size_t i = 0; block.size() > 1 && i < block.size(); ++i) {
    TFSNAP_TRY(ExamineOrSplit(block.subspan(i, 1)));
  }
  return absl::OkStatus();
}

absl::Status ExaminingStage::ExamineBlock() {
  if (cached_) Recall();
  std::vector<Examined*> block;
  for (Examined& each : pending_) {
    if (each.verdict < 0 && each.error.ok()) block.push_back(&each);
  }
  const absl::Time start = timing::Now();
  if (!block.empty()) TFSNAP_TRY(ExamineOrSplit(block));
  if (cached_) Remember();
  const bool quick = timing::Now() - start < kBlockTime;
  block_examples_ = std::clamp<int64_t>(
      quick ? block_examples_ * 4 : block_examples_ / 2,
      std::min<int64_t>(LeastBlock(), most_in_block_), most_in_block_);
  return absl::OkStatus();
}

Outcome ExaminingStage::NextExamined(Examined* next, bool examine) {
  if (pending_.empty() && !examine) return input().Next(&next->ref);
  if (pending_.empty()) {
    if (const Outcome outcome = PullBlock(); outcome != Outcome::kElement)
      return outcome;
  }
  if (examine && pending_.front().verdict < 0 && pending_.front().error.ok()) {
    if (absl::Status status = ExamineBlock(); !status.ok())
      return context_.Fail(status);
  }
  *next = std::move(pending_.front());
  pending_.pop_front();
  put_back_ -= put_back_ > 0;
  return next->error.ok() ? Outcome::kElement : context_.Fail(next->error);
}

absl::Status ExaminingStage::Judge(ElementFunction& function, Block block,
                                   Refs refs) {
  std::vector<absl::Status> errors;
  TFSNAP_ASSIGN(Table table, function.Apply(input(), refs,
                                            {{true}, /*peek=*/true}, &errors));
  const Arrays& cells = table[0].cells();
  for (size_t i = 0; i < block.size(); ++i) {
    const Array& cell = cells[i];
    const std::optional<int64_t> verdict =
        errors[i].ok() ? VerdictIn(cell) : std::nullopt;
    if (!errors[i].ok()) {
      block[i]->error = errors[i];
    } else if (!verdict) {
      block[i]->error = InvalidArgument(
          "The function must return a scalar, and gave the shape ",
          cell.shape.Text(), ".");
    } else {
      block[i]->verdict = std::max<int64_t>(*verdict, 0);
    }
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
