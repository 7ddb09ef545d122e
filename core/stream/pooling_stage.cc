#include "core/stream/pooling_stage.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "core/base/log.h"

namespace tfsnap {
namespace {

// Their refs take about 400 MB. Hosts must agree on it, so it cannot depend on
// the machine's memory.
constexpr size_t kMostInPool = 1 << 20;
// Bits in a bookmark.
constexpr int64_t kKeepsWhole = int64_t{1} << 60,
                  kUsesOwnLanes = kKeepsWhole / 2;

}  // namespace

PoolingStage::PoolingStage(Arguments& arguments, std::string method,
                           int64_t groups)
    : ExaminingStage(arguments),
      limit_(arguments.Int(1, 1 << 30)),
      too_long_(arguments.Word()),
      measured_(arguments.Ints(0, input().columns() - 1)),
      method_(std::move(method)),
      groups_in_pool_(groups) {
  context_.checks_all_rows |= context_.has_filter;
  arguments.Check(
      !measured_.empty() &&
      (too_long_ == "error" || too_long_ == "truncate" || too_long_ == "drop"));
}

void PoolingStage::Describe(ChoosingSteps* out) const {
  out->Add(absl::StrCat(method_, "(", limit_, ") with too_long ", too_long_));
}

void PoolingStage::Clear() {
  pool_.clear();
  lengths_.clear();
  excess_.clear();
  groups_.clear();
  stretches_.clear();
  tokens_ = given_ = 0;
  is_divided_ = is_restored_ = false;
}

void PoolingStage::StartPass() {
  Clear();
  before_ = 0;
  keeps_whole_ &= context_.to_replay > 0;
  uses_own_lanes_ |= context_.to_replay == 0;
  ExaminingStage::StartPass();
}

void PoolingStage::Save(BookmarkWriter* out) const {
  out->Put(before_ | (keeps_whole_ ? kKeepsWhole : 0) |
           (uses_own_lanes_ ? kUsesOwnLanes : 0));
  out->Put(given_);
  SaveRefs(pool_, out);
}

void PoolingStage::Restore(BookmarkReader* in) {
  Clear();
  before_ = in->GetBelow(uint64_t{1} << 61);
  keeps_whole_ = before_ & kKeepsWhole;
  uses_own_lanes_ = before_ & kUsesOwnLanes;
  before_ &= ~(kKeepsWhole | kUsesOwnLanes);
  given_ = in->Get();
  std::vector<Ref> refs;
  RestoreRefs(in, &refs);
  is_restored_ = !refs.empty();
  PutBack(std::move(refs));
}

absl::Status PoolingStage::Examine(Block block, Refs refs) {
  Request request{std::vector<bool>(input().columns()), /*peek=*/true,
                  /*shapes_only=*/true};
  for (const int64_t c : measured_) request.wanted[c] = true;
  TFSNAP_ASSIGN(Table table, input().Compute(refs, request));
  for (const int64_t c : measured_) {
    const Arrays& cells = table[c].cells();
    for (size_t i = 0; i < block.size(); ++i) {
      if (cells[i].shape.rank() == 0)
        return InvalidArgument("`", method_,
                               "` needs vectors, and an example has a scalar.");
      block[i]->verdict = std::max(block[i]->verdict, cells[i].shape[0]);
    }
  }
  return absl::OkStatus();
}

bool PoolingStage::IsFull() const {
  if (!keeps_whole_ && pool_.size() >= kMostInPool) return true;
  return !pool_.empty() &&
         IsFullPool(pool_.size(), tokens_, limit_, groups_in_pool_);
}

// Gives kElement once the pool is divided.
Outcome PoolingStage::Fill() {
  if (keeps_whole_ && !is_restored_ && pool_.empty()) {
    if (!context_.needed) return Outcome::kNotYet;
    keeps_whole_ = context_.to_replay > 0;
    context_.wants_bookmark |= !keeps_whole_;
  }
  while (!IsFull()) {
    Examined next;
    const Outcome outcome = NextExamined(&next);
    if (outcome == Outcome::kEnd && !pool_.empty()) break;
    if (outcome == Outcome::kEnd) LogLoss();
    if (outcome != Outcome::kElement) return outcome;
    if (next.verdict > limit_ && too_long_ == "error") {
      return context_.Fail(InvalidArgument(
          "An example has ", next.verdict, " tokens, and `", method_,
          "` has room for ", limit_,
          ". Raise that, or pass too_long=\"truncate\" or \"drop\"."));
    }
    pool_.push_back(std::move(next.ref));
    lengths_.push_back(next.verdict > limit_ && too_long_ == "drop"
                           ? kLeftOut
                           : std::min(next.verdict, limit_));
    excess_.push_back(next.verdict - std::max<int64_t>(lengths_.back(), 0));
    tokens_ +=
        std::max<int64_t>(lengths_.back(), 1);  // So that every pool fills.
  }
  DividePool();
  if (groups_.empty() && before_ == 0) {
    TFSNAP_WARN_ONCE << "tfsnap: `" << method_
                     << "` has left out all of its first " << pool_.size()
                     << " examples, which are empty or have over " << limit_
                     << " tokens.";
  }
  return Outcome::kElement;
}

void PoolingStage::DividePool() {
  std::vector<PoolPlace> places(pool_.size());
  std::vector<uint64_t> all_names(pool_.size());
  for (size_t n = 0; !keeps_whole_ && n < pool_.size(); ++n) {
    const Key key = input().KeyOf(pool_[n]);
    places[n] = {key.source, key.pass, key.phase,
                 std::max<int64_t>(lengths_[n], 0), key.lane};
    all_names[n] = Hash(key.source, key.InPass());
  }
  size_t begin = 0;
  for (const auto [end, ends_epoch] : StretchesOf(places, limit_)) {
    Loss loss;
    bool has_passes = false;
    absl::flat_hash_map<uint64_t, int64_t> passes;
    for (size_t n = begin; n < end; ++n) {
      loss.examples += excess_[n] > 0;
      loss.tokens += excess_[n];
      has_passes |=
          passes.try_emplace(places[n].source, places[n].pass).first->second !=
          places[n].pass;
    }
    std::vector<uint64_t> names;
    if (has_passes)
      names.assign(all_names.begin() + begin, all_names.begin() + end);
    std::vector<int> lanes;
    if (uses_own_lanes_) lanes = LanesOf({places.data() + begin, end - begin});
    for (ExampleGroup& group :
         Divide({lengths_.begin() + begin, lengths_.begin() + end}, names,
                lanes, before_ + groups_.size())) {
      for (int32_t& example : group) example += begin;
      groups_.push_back(std::move(group));
    }
    stretches_.push_back({groups_.size(), loss, ends_epoch});
    begin = end;
  }
  is_divided_ = true;
}

void PoolingStage::PassStretches() {
  for (; !stretches_.empty() && stretches_.front().groups <= given_;
       stretches_.pop_front()) {
    loss_.examples += stretches_.front().loss.examples;
    loss_.tokens += stretches_.front().loss.tokens;
    if (stretches_.front().ends_epoch) LogLoss();
  }
}

void PoolingStage::LogLoss() {
  const Loss loss = std::exchange(loss_, {});
  if (loss.examples == 0 || context_.to_replay > 0) return;
  Log(Severity::kWarning) << "tfsnap: in this epoch `" << method_ << "` has "
                          << (too_long_ == "drop" ? "dropped " : "truncated ")
                          << loss.examples << " example(s) of over " << limit_
                          << " tokens, and so left out " << loss.tokens
                          << " tokens.";
}

Outcome PoolingStage::Choose(Ref* ref) {
  for (PassStretches(); !is_divided_ || given_ >= groups_.size();
       PassStretches()) {
    if (is_divided_) {
      before_ += groups_.size();
      Clear();
    }
    if (const Outcome outcome = Fill(); outcome != Outcome::kElement)
      return outcome;
  }
  *ref = RefTo(groups_[given_], before_ + given_);
  ++given_;
  return Outcome::kElement;
}

}  // namespace tfsnap
