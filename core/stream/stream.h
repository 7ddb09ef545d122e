// The stages of one iterator, and its place among their elements.
//
// Writing down every buffer after every element would cost more than the
// element. So that is done now and then, in a *bookmark*, and a place is the
// latest bookmark with a count of examples. A restore goes on from the bookmark
// to that count, which takes at most as many rows as the buffers hold.
#ifndef TFSNAP_CORE_STREAM_STREAM_H_
#define TFSNAP_CORE_STREAM_STREAM_H_

#include <memory>
#include <string>
#include <vector>

#include "core/stream/stages/share.h"
#include "core/stream/stages/view_elements.h"
#include "core/view/checkpoint.h"

namespace tfsnap {

// Its numbers are those of an IteratorState.
struct Place {
  int64_t examples = 0, elements = 0, part = 0, last = 0;
  std::shared_ptr<const std::string> bookmark;  // Null if a view chooses alone.
  Passes::Nexts nexts;
};

// Not thread-safe, except for top().Compute and the const methods.
class Stream {
 public:
  // Reads the stages' part of a bookmark.
  using ReadStages = std::function<void(Stage& top, BookmarkReader*)>;

  // `context` must outlive the stream.
  static absl::StatusOr<std::unique_ptr<Stream>> Create(StreamContext* context);

  void Start();
  Outcome Next(Ref* ref);
  // After the last element, error or end that Next has given.
  const Place& place() const { return place_; }

  // Fills in which data and which steps a place is in. True if that is final.
  absl::StatusOr<bool> Describe(IteratorState* state);
  // Whether that may take a request for each of many files.
  bool is_costly_to_describe() const { return !files_.empty(); }
  // Fills in all the rest but `ended`.
  void Save(const Place& place, IteratorState* state) const;
  // In the place of Start. It rewrites the state for the changes that it
  // accepts.
  absl::Status Restore(IteratorState* state, RestorePolicy policy,
                       const ReadStages& read = &Stage::RestoreAll);

  // The first stage, if it does all the choosing. The stream can then go back
  // to an earlier place.
  ViewElements* sole_view() const { return sole_view_; }
  void Rewind(const Place& place);

  Stage& top() const { return *top_; }
  const ChoosingSteps& steps() const { return steps_; }
  const ShareStage* share() const { return share_; }
  const std::vector<ViewStage*>& view_stages() const { return view_stages_; }

 private:
  explicit Stream(StreamContext* context) : context_(*context) {}

  View& described() { return sole_view_ ? sole_view_->view() : all_views_; }
  // The last stage that gives whole elements.
  Stage& chooser() const { return share_ ? share_->input() : *top_; }
  void Count(const Ref& element);
  int64_t LastAfter(int64_t last, const Ref& element) const;
  void TakeBookmark();
  absl::Status RestoreBookmark(const std::string& text, const ReadStages& read);
  absl::Status RestoreChanges(RestorePolicy policy, IteratorState* state);
  Outcome Replay();
  Outcome ReplayTo(int64_t examples);
  Outcome Settle();
  void ListViews();
  absl::StatusOr<std::string> IdentityOfFiles();

  StreamContext& context_;
  std::unique_ptr<Stage> top_;
  std::vector<ViewStage*> view_stages_;
  ViewElements* sole_view_ = nullptr;
  ShareStage* share_ = nullptr;
  ChoosingSteps steps_;
  View all_views_;  // Has no items. It lets a state name all the snapshots.

  std::vector<std::string> files_;  // Those that are read with no index.
  std::string files_identity_;
  Place place_;
  int64_t next_bookmark_ = 0;  // In examples.

  // What a restore has left for the next call.
  struct Replaying {
    int64_t examples = 0;  // Where the stages are.
    // A state's `at` and `last`.
    std::optional<std::pair<int64_t, int64_t>> check = {};
    int64_t last = 0;
  };
  std::optional<Replaying> replaying_;
  int64_t parts_to_skip_ = 0;
  bool unsettled_ = false, has_gone_ = false;  // As view/changes.h has them.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_STREAM_H_
