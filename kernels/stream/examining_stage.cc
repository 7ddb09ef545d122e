#include "kernels/stream/examining_stage.h"

#include <algorithm>

#include "kernels/common/timing.h"

namespace tfsnap {
namespace {

// Pending elements go into bookmarks, so a block stays small. At this size a
// call's fixed cost is already a small part.
constexpr int64_t kMostInBlock = 256;
// A block grows only while it takes less, so that costly rows come steadily.
constexpr absl::Duration kBlockTime = absl::Milliseconds(4);

std::optional<int64_t> VerdictIn(const Cell& cell) {
  if (cell.shape.num_elements() != 1) return std::nullopt;
  if (cell.dtype == tensorflow::DT_BOOL) return *cell.data != 0;
  if (cell.dtype == tensorflow::DT_INT32) return Load<int32_t>(cell.data);
  if (cell.dtype == tensorflow::DT_INT64) return Load<int64_t>(cell.data);
  return std::nullopt;
}

}  // namespace

ExaminingStage::ExaminingStage(Arguments& arguments)
    : Stage(arguments.context(), arguments.Input()),
      looks_ahead_(arguments.Flag()) {
  const std::string cache = arguments.Word();
  if (cache != "-") cache_ = StepState::Of(cache);
  name_ = arguments.Word();
}

void ExaminingStage::Start() {
  pending_.clear();
  put_back_ = 0;
  Stage::Start();
}

void ExaminingStage::Save(BookmarkWriter* out) const {
  std::vector<Ref> refs;
  for (const Examined& each : pending_) {
    if (each.ref.origin) refs.push_back(each.ref);
  }
  out->Put(number_);
  SaveRefs(refs, out);
}

void ExaminingStage::Restore(BookmarkReader* in) {
  number_ = in->Get();
  std::vector<Ref> refs;
  RestoreRefs(in, &refs);
  pending_.clear();
  for (Ref& ref : refs) pending_.push_back({std::move(ref)});
}

void ExaminingStage::PutBack(std::vector<Ref> refs) {
  put_back_ = refs.size();
  for (; !refs.empty(); refs.pop_back())
    pending_.push_front({std::move(refs.back())});
}

Got ExaminingStage::TakeAhead() {
  while (pending_.size() < put_back_ + kMostInBlock) {
    Ref ref;
    const Got got = input().Next(&ref);
    if (got == Got::kEnd) break;
    if (got == Got::kNotYet || got == Got::kFailed) return got;
    pending_.push_back(got == Got::kLost ? Examined{{}, -1, context_.error}
                                         : Examined{std::move(ref)});
  }
  return Got::kElement;
}

Got ExaminingStage::PullBlock() {
  if (context_.OutOfTime()) return Got::kNotYet;
  const bool awaited = context_.awaited;
  Got got = Got::kElement;
  for (int64_t examples = 0; examples < block_examples_;) {
    Ref ref;
    got = input().Next(&ref);
    if (got == Got::kLost) pending_.push_back({{}, -1, context_.error});
    if (got != Got::kElement) break;
    examples += ref.examples;
    pending_.push_back({std::move(ref)});
    context_.awaited = false;
  }
  context_.awaited = awaited;
  if (pending_.empty()) return got;
  context_.starved = nullptr;
  return Got::kElement;
}

void ExaminingStage::Recall() {
  std::lock_guard lock(cache_->mu);
  const std::vector<int64_t>& known = cache_->verdicts[name_];
  for (size_t i = 0; i < pending_.size() && number_ + i < known.size(); ++i) {
    if (pending_[i].ref.origin) pending_[i].verdict = known[number_ + i];
  }
}

void ExaminingStage::Remember() {
  std::lock_guard lock(cache_->mu);
  std::vector<int64_t>& known = cache_->verdicts[name_];
  known.resize(std::max(known.size(), number_ + pending_.size()), -1);
  for (size_t i = 0; i < pending_.size(); ++i) {
    if (pending_[i].ref.origin && pending_[i].error.ok())
      known[number_ + i] = pending_[i].verdict;
  }
}

absl::Status ExaminingStage::ExamineOrSplit(Block block) {
  std::vector<Ref> refs;
  refs.reserve(block.size());
  for (const Examined* each : block) refs.push_back(each->ref);
  const absl::Status status = Examine(block, refs);
  if (status.ok() || MayPass(status)) return status;
  if (block.size() == 1) block[0]->error = status;
  for (size_t i = 0; block.size() > 1 && i < block.size(); ++i) {
    TFSNAP_TRY(ExamineOrSplit(block.subspan(i, 1)));
  }
  return absl::OkStatus();
}

absl::Status ExaminingStage::ExamineBlock() {
  if (cache_) Recall();
  std::vector<Examined*> block;
  for (Examined& each : pending_) {
    if (each.verdict < 0 && each.error.ok()) block.push_back(&each);
  }
  const absl::Time start = timing::Now();
  if (!block.empty()) TFSNAP_TRY(ExamineOrSplit(block));
  if (cache_) Remember();
  if (looks_ahead_) {
    const bool quick = timing::Now() - start < kBlockTime;
    block_examples_ = std::clamp<int64_t>(
        quick ? block_examples_ * 4 : block_examples_ / 2,
        std::min<int64_t>(LeastBlock(), kMostInBlock), kMostInBlock);
  }
  return absl::OkStatus();
}

Got ExaminingStage::NextExamined(Examined* next, bool examine) {
  if (pending_.empty() && !examine) {
    const Got got = input().Next(&next->ref);
    number_ += got == Got::kElement;
    return got;
  }
  if (pending_.empty()) {
    if (const Got got = PullBlock(); got != Got::kElement) return got;
  }
  if (examine && pending_.front().verdict < 0 && pending_.front().error.ok()) {
    if (absl::Status status = ExamineBlock(); !status.ok())
      return context_.Fail(status);
  }
  *next = std::move(pending_.front());
  pending_.pop_front();
  put_back_ -= put_back_ > 0;
  number_ += next->ref.origin != nullptr;
  return next->error.ok() ? Got::kElement : context_.Fail(next->error);
}

absl::Status ExaminingStage::Judge(ElementFunction& function, Block block,
                                   Refs refs) {
  std::vector<absl::Status> errors;
  TFSNAP_ASSIGN(Table table, function.Apply(input(), refs,
                                            {{true}, /*peek=*/true}, &errors));
  const Cells& cells = table[0].cells();
  for (size_t i = 0; i < block.size(); ++i) {
    const Cell& cell = cells[i];
    const std::optional<int64_t> verdict =
        errors[i].ok() ? VerdictIn(cell) : std::nullopt;
    if (!errors[i].ok()) {
      block[i]->error = errors[i];
    } else if (!verdict) {
      block[i]->error = InvalidArgument(
          "The function must return a scalar, and gave the shape ",
          cell.shape.DebugString(), ".");
    } else {
      block[i]->verdict = std::max<int64_t>(*verdict, 0);
    }
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
