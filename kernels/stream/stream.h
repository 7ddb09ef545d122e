// The stages of one iterator, and its place among their elements.
//
// Writing down every buffer after every element would cost more than the
// element. So that is done now and then, in a *bookmark*, and a place is the
// latest bookmark with a count of examples. A restore goes on from the bookmark
// to that count, which takes at most as many rows as the buffers hold.
#ifndef TFSNAP_KERNELS_STREAM_STREAM_H_
#define TFSNAP_KERNELS_STREAM_STREAM_H_

#include <memory>
#include <string>
#include <vector>

#include "kernels/read/view/checkpoint.h"
#include "kernels/stream/stages/view_batches.h"
#include "kernels/stream/step_state.h"

namespace tfsnap {

struct Place {
  Position position;
  std::shared_ptr<const std::string>
      bookmark;  // Null if the view has the state.
};

// Not thread-safe, except for top().Compute.
class Stream {
 public:
  struct Options {
    std::string hosts;  // As a view's step, if the batches are shared out.
    // For a stream whose functions may choose other elements the next time, and
    // which can therefore not go on from an earlier bookmark.
    bool bookmarks_always = false;
    std::shared_ptr<StepState> history;  // Gets the bookmarks, if it is set.
  };

  // `context` must outlive the stream.
  static absl::StatusOr<std::unique_ptr<Stream>> Create(
      const std::vector<std::string>& stages,
      const std::vector<Tensor>& tensors, StreamContext* context,
      Options options);

  void Start();
  Got Next(Ref* ref);
  // After the last element, error or end that Next has given.
  const Place& place() const { return place_; }

  // Fills in which data and which steps a place is in. True if that is final.
  absl::StatusOr<bool> Describe(ViewState* state);
  absl::Status Restore(ViewState state, RestorePolicy policy);

  // Whether the first stage is a ViewBatches, whose view has all the state.
  bool is_a_view() const { return batches_; }
  Stage& top() const { return *top_; }
  const std::vector<ViewStage*>& view_stages() const { return view_stages_; }

 private:
  Stream(StreamContext* context, Options options)
      : context_(*context), options_(std::move(options)) {}

  View& described() { return batches_ ? batches_->view() : all_views_; }
  void TakeBookmark();
  void Record();
  absl::Status RestoreBookmark(const std::string& text);
  Got Replay();
  void ListViews();
  absl::Status RestoreChanges(RestorePolicy policy, ViewState* state);
  Got Settle();

  StreamContext& context_;
  const Options options_;
  std::unique_ptr<Stage> top_;
  std::vector<ViewStage*> view_stages_;
  ViewBatches* batches_ = nullptr;
  View all_views_;  // Has no items. It lets a state name all the snapshots.

  Place place_;
  int64_t steps_ = 0;          // The elements so far.
  int64_t next_bookmark_ = 0;  // In examples.
  std::optional<int64_t> replay_to_step_;
  bool unsettled_ = false;  // As read/view/changes.h has it.
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_STREAM_STREAM_H_
