// Builds a view's tree from its steps, which view.h defines.
#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/size_of.h"
#include "core/view/file_turns.h"
#include "core/view/repeat.h"
#include "core/view/shuffle.h"
#include "core/view/subsequence.h"
#include "core/view/subset.h"
#include "core/view/view.h"
#include "core/view/window.h"
#include "core/view/zip.h"

namespace tfsnap {

namespace {

constexpr int64_t kMaxInt = (int64_t{1} << 31) - 1;

std::unique_ptr<SnapshotList> ListAsItWas(
    const EarlierList& then, std::vector<std::shared_ptr<Snapshot>> now,
    const std::vector<SnapshotList::Columns>& columns) {
  if (then.members.empty()) {
    now.resize(std::min<int64_t>(now.size(), then.snapshots));
    return std::make_unique<SnapshotList>(now, columns);
  }
  std::vector<std::shared_ptr<Snapshot>> snapshots;
  std::vector<SnapshotList::Columns> their_columns;
  for (const ListMember& member : then.members) {
    const size_t at =
        absl::c_find_if(now,
                        [&](const auto& each) {
                          return each->identity() == member.identity;
                        }) -
        now.begin();
    snapshots.push_back(at < now.size() ? now[at]
                                        : std::make_shared<Snapshot>(
                                              member.identity, member.elements,
                                              member.raw_bytes));
    their_columns.push_back(columns[at % columns.size()]);
  }
  return std::make_unique<SnapshotList>(
      snapshots, columns.size() == 1 ? columns : their_columns);
}

class Parser {
 public:
  Parser(const OpenSnapshot& open, const Arrays& tables,
         std::vector<ListHistory> histories,
         std::shared_ptr<std::vector<StepSetting>> settings)
      : open_(open), tables_(tables) {
    view_.settings = std::move(settings);
    view_.histories =
        std::make_shared<std::vector<ListHistory>>(std::move(histories));
  }

  absl::Status Step(const std::string& step) {
    const auto numbers = NumbersIn(step);
    name_ = step.substr(0, step.find(' '));
    args_ = numbers.value_or(std::vector<int64_t>());
    bool ok = numbers.has_value();
    if (ok && (name_ == "source" || name_ == "sources")) {
      TFSNAP_ASSIGN(ok, AddSnapshotList());
      Record(absl::StrCat("source ", ok ? args_[1] : 0));
    } else if (!ok || stack_.empty() || !SetOutput()) {
      ok = ok && !stack_.empty() &&
           (Is("items", 0) || RefineSnapshotList() || AddNode());
      Record(step);
    }
    steps_.push_back(step);
    TFSNAP_TRY(status_);
    if (ok) return absl::OkStatus();
    return InvalidArgument("The view has the step \"", step,
                           "\", which is malformed or from a later release.");
  }

  absl::StatusOr<View> Finish() {
    if (stack_.size() != 1) {
      return InvalidArgument("The view's steps do not fit together.");
    }
    AllowForGrowth();
    TFSNAP_TRY(status_);
    view_.columns = stack_.back().columns;
    view_.root = std::move(stack_.back().node);
    return std::move(view_);
  }

 private:
  struct Tree {
    std::unique_ptr<Node> node;
    size_t first_step, first_list;
    int first_choosing, first_table, columns;
    bool packs = true;    // Whether "pack" may come next.
    bool varies = false;  // Whether its length differs from epoch to epoch.
    bool has_grown =
        false;  // Whether it would, and no Repeat sees to that yet.
  };

  bool Is(absl::string_view name, size_t args) const {
    return name_ == name && args_.size() == args;
  }
  bool Within(size_t arg, int64_t low, int64_t high) const {
    return args_[arg] >= low && args_[arg] <= high;
  }
  int64_t Limit(size_t arg) const {
    return args_[arg] < 0 ? kEndless : std::min(args_[arg], kEndless);
  }
  Tree& top() { return stack_.back(); }
  template <typename Kind, typename... Arguments>
  Kind* Add(Arguments... arguments) {
    auto node =
        std::make_unique<Kind>(std::move(top().node), std::move(arguments)...);
    Kind* const added = node.get();
    top().node = std::move(node);
    return added;
  }
  void Record(const std::string& step) {
    absl::StrAppend(&view_.order_steps, view_.order_steps.empty() ? "" : ",",
                    step);
    ++choosing_;
  }
  void Number(Node* node, int step) {
    node->step = step;
    node->setting = &(*view_.settings)[step];
  }
  // Readers that split the data among them must agree on its order.
  static void NeedFinalOrder(Node* node) {
    node->ForEach<SnapshotList>(
        [](SnapshotList* list) { list->NeedFinalOrder(); });
  }

  absl::StatusOr<bool> AddSnapshotList() {
    if (args_.size() < 3 || !Within(0, 0, kMaxInt) || !Within(1, 1, kMaxInt) ||
        view_.batch_levels > 0 || view_.window > 0)
      return false;
    const size_t layouts = name_ == "source" ? 1 : args_[1],
                 words = (args_.size() - 2) / layouts;
    if (words * layouts != args_.size() - 2) return false;
    std::vector<SnapshotList::Columns> columns;
    for (size_t at = 2; at < args_.size(); at += words) {
      if (!Within(at, 1, kMaxInt)) return false;
      columns.emplace_back();
      for (size_t i = at + 1; i < at + words; ++i) {
        if (!Within(i, 0, args_[at] - 1)) return false;
        columns.back().push_back(args_[i]);
      }
    }
    std::vector<std::shared_ptr<Snapshot>> snapshots;
    for (int64_t i = 0; i < args_[1]; ++i) {
      TFSNAP_ASSIGN(snapshots.emplace_back(),
                    open_(args_[0] + i, args_[2 + i % layouts * words]));
    }
    const size_t number = view_.lists.size();
    auto list = number < earlier_.size() && earlier_[number]
                    ? ListAsItWas(*earlier_[number], snapshots, columns)
                    : std::make_unique<SnapshotList>(snapshots, columns);
    Number(list.get(), choosing_);
    view_.lists.push_back(list.get());
    stack_.push_back({std::move(list), steps_.size(), number, choosing_,
                      view_.tables, int(words - 1)});
    top().has_grown = !HistoryOf(number).empty();
    return true;
  }

  bool SetOutput() {
    if (Is("index", 0)) return view_.with_index = !view_.window;
    if (Is("final", 0)) {
      NeedFinalOrder(top().node.get());
      return true;
    }
    if (!Is("from", 2) || !Within(0, 0, choosing_ - 1) ||
        !Within(1, 0, kEndless))
      return false;
    (*view_.settings)[args_[0]].offset = args_[1];
    return true;
  }

  bool RefineSnapshotList() {
    SnapshotList* const list = view_.lists.back();
    if (!top().packs) return false;
    const bool is_whole = top().node.get() == list;
    if (Is("pack", 1) && Within(0, 1, kMaxInt) && top().columns == 1) {
      top().columns = 3;
      if (is_whole) list->Pack(args_[0]);
      if (!is_whole) PackSubset(list);
    } else if (is_whole && Is("chunks", 0) && top().columns == 0) {
      list->ListChunks();
    } else if (is_whole && Is("chunk", 1) && args_[0] >= 0) {
      list->KeepChunk(args_[0]);
    } else if (is_whole && Is("turns", 1) && args_[0] > 0) {
      Add<FileTurns>(args_[0]);
      view_.scatters = true;
      ++view_.shuffles;
    } else {
      return false;
    }
    top().packs = false;
    return true;
  }

  void PackSubset(SnapshotList* elements) {
    auto tokens = std::make_unique<SnapshotList>(elements->snapshots(),
                                                 elements->columns());
    Number(tokens.get(), elements->step);
    elements->NeedFinalOrder();
    tokens->NeedFinalOrder();
    tokens->Pack(args_[0],
                 std::make_unique<KeptTokens>(std::move(top().node), elements));
    view_.lists.back() = tokens.get();
    top().node = std::move(tokens);
  }

  bool AddNode() {
    view_.scatters |= view_.batch_levels == 0 && name_ != "batch" &&
                      !(Is("slice", 3) && args_[1] == 1);
    Batch* const plain_batch = std::exchange(view_.plain_batch, nullptr);
    Mix* const top_mix = std::exchange(view_.top_mix, nullptr);
    if (name_ == "mix" || name_ == "mixes") return AddMix();
    if (Is("zip", 1)) return AddZip();
    if (name_ != "slice" && name_ != "batch") NeedOneLength(top());
    top().packs &= name_ == "slice" || name_ == "split" || name_ == "select";
    if (Is("slice", 3) && args_[0] >= 0 && Within(1, 1, kEndless)) {
      if (args_[0] > 0 || args_[1] > 1) NeedFinalOrder(top().node.get());
      Add<Subsequence>(Limit(0), args_[1], Limit(2));
    } else if (Is("split", 5) && Within(3, 1, SplitOrder::kMaxPeriod) &&
               Within(2, 0, args_[3])) {
      NeedFinalOrder(top().node.get());
      Add<SplitSide>(
          SplitOrder(Hash(args_[0], args_[1]), args_[2], args_[3], args_[4]));
    } else if (Is("select", 4) && HasTable() && Within(2, -1, kEndless)) {
      NeedFinalOrder(top().node.get());
      Add<Selection>(tables_[view_.tables++], args_[1] != 0, args_[2],
                     args_[3]);
      view_.shuffles += !args_[1];
    } else if (Is("repeat", 1) || Is("repeat", 2)) {
      AddRepeat(Limit(0), {}, /*is_cut=*/args_.size() == 2 && args_[1]);
      view_.plain_batch = plain_batch;
      view_.repeats_batches = true;
    } else if (Is("shuffle", 1) || Is("shuffle", 2)) {
      NeedFinalOrder(top().node.get());
      std::optional<uint64_t> seed;
      if (args_.size() == 2) seed = args_[1];
      Number(Add<Shuffle>(seed, args_[0] != 0), choosing_);
      ++view_.shuffles;
    } else if (Is("window", 3) && Within(0, 1, kMaxInt) &&
               Within(1, 1, kMaxInt) && Within(2, 1, kMaxInt) &&
               MayHaveWindows()) {
      NeedFinalOrder(top().node.get());
      Number(Add<Window>(args_[0], args_[1], args_[2]), choosing_);
      view_.window = args_[0];
    } else if (Is("batch", 2) && Within(0, 1, kEndless)) {
      AllowForGrowth();
      Batch* const batch = Add<Batch>(args_[0], args_[1] != 0);
      if (++view_.batch_levels == 1) {
        view_.plain_batch = batch;
        view_.repeats_batches = false;
        view_.top_mix = top_mix;
      }
      view_.last_batch = batch;
      view_.item_examples = Times(view_.item_examples, args_[0]);
    } else {
      return false;
    }
    return true;
  }

  // The decoder stacks the same number of stored rows for every item.
  bool MayHaveWindows() const {
    return stack_.size() == 1 && !view_.batch_levels && !view_.window &&
           !view_.with_index &&
           absl::c_none_of(view_.lists, std::mem_fn(&SnapshotList::row_length));
  }

  bool HasTable() const {
    return view_.tables < SizeOf(tables_) &&
           tables_[view_.tables].dtype == DType::kInt64;
  }

  // Leaves one tree of the last `count`, which has yet to get its node.
  std::vector<std::unique_ptr<Node>> TakeChildren(size_t count) {
    std::vector<std::unique_ptr<Node>> children;
    Tree& first = stack_[stack_.size() - count];
    for (Tree* tree = &first; children.size() < count; ++tree) {
      children.push_back(std::move(tree->node));
      first.varies |= tree->varies;
      first.has_grown |= tree->has_grown;
    }
    first.packs = false;
    stack_.resize(stack_.size() - count + 1);
    return children;
  }

  bool AddMix() {
    const auto phases = ParseMix(args_, name_ == "mixes");
    const size_t count = phases ? phases->front().quotas.size() : 0;
    if (!phases || count > stack_.size() || view_.batch_levels) return false;
    for (size_t i = stack_.size() - count; i < stack_.size(); ++i) {
      if (stack_[i].columns != top().columns) return false;
      if (stack_[i].has_grown) AddRepeat(1, i);
    }
    auto mix = std::make_unique<Mix>(TakeChildren(count), *phases);
    view_.top_mix = mix.get();
    top().node = std::move(mix);
    return true;
  }

  bool AddZip() {
    if (!Within(0, 1, stack_.size()) || view_.batch_levels) return false;
    int columns = 0;
    bool is_packed = false;
    for (auto side = stack_.end() - args_[0]; side != stack_.end(); ++side) {
      NeedOneLength(*side);
      NeedFinalOrder(side->node.get());
      side->node->ForEach<SnapshotList>([&](SnapshotList* list) {
        list->ShiftColumns(columns);
        is_packed |= list->row_length() > 0;
      });
      columns += side->columns;
    }
    auto zip = std::make_unique<Zip>(TakeChildren(args_[0]));
    Number(zip.get(), choosing_);
    top().node = std::move(zip);
    top().columns = columns;
    view_.zips = true;
    return !is_packed;
  }

  // The rest is for lists that have grown. The epochs from before a growth are
  // read through a copy of the tree, over the lists as they were.
  ListHistory HistoryOf(size_t list) const {
    return list < view_.histories->size() ? (*view_.histories)[list]
                                          : ListHistory();
  }
  // Null if the list was as it is now in the epoch before `until`.
  EarlierList* ListBefore(size_t list, int64_t until) const {
    if (list >= view_.histories->size()) return nullptr;
    for (EarlierList& then : (*view_.histories)[list]) {
      if (then.until >= until) return &then;
    }
    return nullptr;
  }

  // For such a copy. Only shuffles and slices may choose among the rows.
  absl::Status LeaveOutGone() {
    const auto has_members = [](const EarlierList* then) {
      return then && !then->members.empty();
    };
    if (absl::c_none_of(earlier_, has_members)) return absl::OkStatus();
    for (const std::string& step : steps_) {
      const std::string name = step.substr(0, step.find(' '));
      if (name != "split" && name != "select" && name != "zip" &&
          name != "pack" && name != "window")
        continue;
      return FailedPrecondition(
          "The list of snapshots has changed otherwise than by growing at its "
          "end, and this dataset cannot go on "
          "with that, since its `",
          name,
          "` goes by each row's place in the list. Load the list as it was, or "
          "start afresh.");
    }
    Add<WithoutGone>(view_.lists[0], earlier_[0]);
    return absl::OkStatus();
  }

  void NeedOneLength(const Tree& tree) {
    if (!tree.varies) return;
    status_.Update(FailedPrecondition(
        "A list of snapshots has changed, and this dataset cannot take the new "
        "ones in at the next epoch, because of the place of its `",
        name_,
        "`. Put that step before any `repeat`, `batch` or `mix`, or load the "
        "list as it was."));
  }
  void AllowForGrowth() {
    if (top().has_grown) AddRepeat(1);
  }
  void AddRepeat(int64_t times, std::optional<size_t> place = {},
                 bool is_cut = false) {
    const size_t at = place.value_or(stack_.size() - 1);
    Tree& tree = stack_[at];
    auto repeat = std::make_unique<Repeat>(std::move(tree.node), times, is_cut);
    const bool is_top = &tree == &top();
    const size_t end_step = is_top ? steps_.size() : stack_[at + 1].first_step;
    const size_t end_list =
        is_top ? view_.lists.size() : stack_[at + 1].first_list;
    std::set<int64_t> untils;
    for (size_t list = tree.first_list; tree.has_grown && list < end_list;
         ++list) {
      for (const EarlierList& then : HistoryOf(list)) untils.insert(then.until);
    }
    const auto settled = [histories = view_.histories, first = tree.first_list,
                          end_list](int64_t until) {
      for (size_t list = first; list < std::min(end_list, histories->size());
           ++list) {
        for (EarlierList& then : (*histories)[list])
          then.until = std::min(then.until, until);
      }
    };
    for (const int64_t until : untils) {
      Parser copy(open_, tables_, {}, view_.settings);
      copy.choosing_ = tree.first_choosing;
      copy.view_.tables = tree.first_table;
      for (size_t list = tree.first_list; list < end_list; ++list)
        copy.earlier_.push_back(ListBefore(list, until));
      for (size_t step = tree.first_step; step < end_step; ++step)
        status_.Update(copy.Step(steps_[step]));
      if (status_.ok()) status_ = copy.LeaveOutGone();
      if (status_.ok())
        repeat->AddEarlier(std::move(copy.top().node), until, settled);
    }
    tree.varies |= std::exchange(tree.has_grown, false);
    tree.packs = false;
    tree.node = std::move(repeat);
  }

  const OpenSnapshot& open_;
  const Arrays& tables_;
  View view_;
  std::vector<Tree> stack_;
  std::vector<std::string> steps_;     // Those before the current one.
  std::vector<EarlierList*> earlier_;  // By list, in such a copy.
  int choosing_ = 0;                   // How many of them choose items.
  absl::Status status_;
  std::string name_;
  std::vector<int64_t> args_;
};

}  // namespace

std::optional<std::vector<int64_t>> NumbersIn(absl::string_view step) {
  const std::vector<absl::string_view> words = absl::StrSplit(step, ' ');
  std::vector<int64_t> numbers(words.size() - 1);
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!absl::SimpleAtoi(words[i + 1], &numbers[i])) return std::nullopt;
  }
  return numbers;
}

absl::StatusOr<View> View::Parse(
    const std::vector<std::string>& steps, const OpenSnapshot& open,
    const Arrays& tables, const std::vector<ListHistory>& histories,
    std::shared_ptr<std::vector<StepSetting>> settings) {
  if (!settings)
    settings = std::make_shared<std::vector<StepSetting>>(steps.size());
  Parser parser(open, tables, histories, settings);
  for (const std::string& step : steps) TFSNAP_TRY(parser.Step(step));
  TFSNAP_ASSIGN(View view, parser.Finish());
  view.with_histories = [=](const std::vector<ListHistory>& other) {
    return Parse(steps, open, tables, other, settings);
  };
  return view;
}

}  // namespace tfsnap
