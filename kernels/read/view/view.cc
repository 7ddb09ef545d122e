#include "kernels/read/view/view.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "kernels/read/view/repeat.h"
#include "kernels/read/view/shuffle.h"
#include "kernels/read/view/subsequence.h"

namespace tfsnap {
namespace {

constexpr int64_t kMaxInt = (int64_t{1} << 31) - 1;

class Parser {
 public:
  explicit Parser(const OpenSnapshot& open) : open_(open) {}

  absl::Status Step(const std::string& step) {
    const std::vector<std::string> words = absl::StrSplit(step, ' ');
    name_ = words[0];
    args_.assign(words.size() - 1, 0);
    bool ok = true;
    for (size_t i = 0; i < args_.size(); ++i) {
      ok &= absl::SimpleAtoi(words[i + 1], &args_[i]);
    }
    if (ok && name_ == "source") {
      TFSNAP_ASSIGN(ok, AddSnapshotList());
      Record(absl::StrCat("source ", ok ? args_[1] : 0));
    } else if (ok && !stack_.empty() && SetOutput()) {
      if (name_ == "hosts") view_.hosts_step = step;
    } else {
      ok = ok && !stack_.empty() && (RefineSnapshotList() || AddNode());
      Record(step);
    }
    if (ok) return absl::OkStatus();
    return InvalidArgument("The view has the step \"", step,
                           "\", which is malformed or from a later release.");
  }

  absl::StatusOr<View> Finish() {
    if (stack_.size() != 1 || (view_.total_shares && view_.batch_levels != 1) ||
        (view_.by_rows && view_.batch_levels != 1)) {
      return InvalidArgument("The view's steps do not fit together.");
    }
    view_.root = Pop();
    if (view_.total_shares > 1) NeedFinalOrder(view_.root.get());
    return std::move(view_);
  }

 private:
  bool Is(std::string_view name, size_t args) const {
    return name_ == name && args_.size() == args;
  }
  bool Within(size_t arg, int64_t low, int64_t high) const {
    return args_[arg] >= low && args_[arg] <= high;
  }
  int64_t Limit(size_t arg) const {
    return args_[arg] < 0 ? kEndless : std::min(args_[arg], kEndless);
  }
  std::unique_ptr<Node> Pop() {
    std::unique_ptr<Node> node = std::move(stack_.back());
    stack_.pop_back();
    return node;
  }
  void Record(const std::string& step) {
    absl::StrAppend(&view_.order_steps, view_.order_steps.empty() ? "" : ",",
                    step);
  }
  // Readers that split the data among them must agree on its order.
  static void NeedFinalOrder(Node* node) {
    node->ForEach<SnapshotList>(
        [](SnapshotList* list) { list->NeedFinalOrder(); });
  }

  absl::StatusOr<bool> AddSnapshotList() {
    if (args_.size() < 3 || !Within(0, 0, kMaxInt) || !Within(1, 1, kMaxInt) ||
        !Within(2, 1, kMaxInt) || view_.batch_levels > 0) {
      return false;
    }
    std::vector<int> columns;
    for (size_t i = 3; i < args_.size(); ++i) {
      if (!Within(i, 0, args_[2] - 1)) return false;
      columns.push_back(args_[i]);
    }
    std::vector<std::shared_ptr<Snapshot>> snapshots;
    for (int64_t i = 0; i < args_[1]; ++i) {
      TFSNAP_ASSIGN(snapshots.emplace_back(), open_(args_[0] + i, args_[2]));
    }
    auto list = std::make_unique<SnapshotList>(snapshots, columns);
    view_.lists.push_back(list.get());
    stack_.push_back(std::move(list));
    return true;
  }

  bool SetOutput() {
    if (Is("index", 0)) return view_.with_index = true;
    if (Is("final", 0)) {
      NeedFinalOrder(stack_.back().get());
      return true;
    }
    if (Is("rows", 0)) return view_.by_rows = true;
    if (!Is("hosts", 3) || !Within(2, 1, kMaxInt) || !Within(1, 1, args_[2]) ||
        !Within(0, 0, args_[2] - args_[1])) {
      return false;
    }
    view_.first_share = args_[0];
    view_.shares = args_[1];
    view_.total_shares = args_[2];
    return true;
  }

  bool RefineSnapshotList() {
    auto* list = dynamic_cast<SnapshotList*>(stack_.back().get());
    if (!list || std::exchange(refined_, list) == list) return false;
    if (Is("pack", 1) && Within(0, 1, kMaxInt) && list->columns().size() == 1) {
      list->Pack(args_[0]);
    } else if (Is("chunks", 0) && list->columns().empty()) {
      list->ListChunks();
    } else if (Is("chunk", 1) && args_[0] >= 0) {
      list->KeepChunk(args_[0]);
    } else {
      return false;
    }
    return true;
  }

  bool AddNode() {
    view_.scatters |= view_.batch_levels == 0 && name_ != "batch" &&
                      !(Is("slice", 3) && args_[1] == 1);
    Batch* const plain_batch = std::exchange(view_.plain_batch, nullptr);
    Mix* const top_mix = std::exchange(view_.top_mix, nullptr);
    if (Is("slice", 3) && args_[0] >= 0 && Within(1, 1, kEndless)) {
      if (args_[0] > 0 || args_[1] > 1) NeedFinalOrder(stack_.back().get());
      stack_.push_back(
          std::make_unique<Subsequence>(Pop(), Limit(0), args_[1], Limit(2)));
    } else if (Is("repeat", 1)) {
      stack_.push_back(std::make_unique<Repeat>(Pop(), Limit(0)));
      view_.plain_batch = plain_batch;
      view_.repeats_batches = true;
    } else if (Is("shuffle", 1) || Is("shuffle", 2)) {
      NeedFinalOrder(stack_.back().get());
      std::optional<uint64_t> seed;
      if (args_.size() == 2) seed = args_[1];
      stack_.push_back(std::make_unique<Shuffle>(Pop(), seed, args_[0]));
      ++view_.shuffles;
    } else if (Is("batch", 2) && Within(0, 1, kEndless)) {
      auto batch = std::make_unique<Batch>(Pop(), args_[0], args_[1]);
      if (++view_.batch_levels == 1) {
        view_.plain_batch = batch.get();
        view_.repeats_batches = false;
        view_.top_mix = top_mix;
      }
      view_.last_batch = batch.get();
      view_.item_examples = Times(view_.item_examples, args_[0]);
      stack_.push_back(std::move(batch));
    } else {
      return name_ == "mix" && AddMix();
    }
    return true;
  }

  bool AddMix() {
    if (args_.size() < 2 || args_.size() - 1 > stack_.size()) return false;
    const std::vector quotas(args_.begin() + 1, args_.end());
    if (!MixSchedule::Accepts(quotas) || view_.batch_levels) return false;
    std::vector<std::unique_ptr<Node>> children(args_.size() - 1);
    std::generate(children.rbegin(), children.rend(), [&] { return Pop(); });
    auto mix = std::make_unique<Mix>(std::move(children), quotas, args_[0]);
    view_.top_mix = mix.get();
    stack_.push_back(std::move(mix));
    return true;
  }

  const OpenSnapshot& open_;
  View view_;
  std::vector<std::unique_ptr<Node>> stack_;
  SnapshotList* refined_ = nullptr;
  std::string name_;
  std::vector<int64_t> args_;
};

}  // namespace

absl::StatusOr<View> View::Parse(const std::vector<std::string>& steps,
                                 const OpenSnapshot& open) {
  Parser parser(open);
  for (const std::string& step : steps) TFSNAP_TRY(parser.Step(step));
  return parser.Finish();
}

absl::StatusOr<WaitStatus> View::Poll(const std::function<bool()>& ready) {
  WaitStatus status;
  if (ready()) return WaitStatus{true};
  const absl::Status refreshed = root->Refresh();
  if (ready()) return WaitStatus{true};
  TFSNAP_TRY(refreshed);
  for (SnapshotList* list : lists) {
    status.progress += list->progress();
    if (!list->awaited()) continue;
    status.remote |= list->remote();
    TFSNAP_ASSIGN(std::string reason, list->awaited()->WhatIsAwaited());
    absl::StrAppend(&status.reason, status.reason.empty() ? "" : ", and ",
                    reason);
  }
  if (shuffles > 0) {
    status.announce = true;
    absl::StrAppend(&status.reason,
                    " (global_shuffle starts only when the save has finished)");
  }
  return status;
}

}  // namespace tfsnap
