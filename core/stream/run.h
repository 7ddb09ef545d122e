// One run of a program: it computes the elements of a stream ahead of their
// consumer, and counts the epochs that the consumer's loop has received.
#ifndef TFSNAP_CORE_STREAM_RUN_H_
#define TFSNAP_CORE_STREAM_RUN_H_

#include <atomic>
#include <deque>
#include <memory>
#include <vector>

#include "core/stream/functions.h"
#include "core/stream/read_ahead.h"
#include "core/stream/stream.h"

namespace tfsnap {

// A loop receives all its parts of a batch in one step, so it cannot go on from
// a state with a `part`.
inline absl::Status WithinBatch() {
  return InvalidArgument(
      "The iterator's state lies within a batch. Restore a state that tfsnap "
      "has saved, and change only its \"examples\".");
}

// One consumer calls the methods, one at a time, but any thread may call Save
// and Receive.
class Run : private ReadAhead {
 public:
  // Start or Restore comes next. At most `most_threads` work ahead, unless the
  // program needs more.
  static absl::StatusOr<std::shared_ptr<Run>> Create(
      std::shared_ptr<const Program> program,
      std::unique_ptr<Functions> functions, int most_threads);
  ~Run() override;

  void Start();
  absl::Status Restore(IteratorState state, RestorePolicy policy);

  absl::Status Next(IsCancelled is_cancelled, Arrays* out, bool* end);
  // Passes over `count` elements, by a seek if it can. Says how many there
  // were.
  absl::StatusOr<int64_t> Skip(IsCancelled is_cancelled, int64_t count);
  // For a sole view: goes to the items [begin, end) of a pass.
  void SeekItems(int64_t pass, int64_t begin, int64_t end);

  // For a loop that reports back: it has had `count` elements from this run.
  absl::Status Receive(int64_t count, bool ended);
  // The state of the loop.
  absl::StatusOr<IteratorState> Save();

  // Which share it gives, as a state has that.
  std::string hosts() const {
    return stream_->share() ? stream_->share()->hosts() : "";
  }

  const StepTimes& times() const { return context_.times; }

  // Only for use before the first Next.
  Stream& stream() { return *stream_; }
  Passes& passes() { return context_.passes; }

 private:
  struct Result {
    Ref ref;
    Place after;
    absl::Status status = {};
    Arrays tensors = {};
  };
  struct Results : Group {
    std::vector<Result> each;
  };

  Run(std::shared_ptr<const Program> program,
      std::unique_ptr<Functions> functions, int most_threads);

  std::shared_ptr<Group> Plan(size_t most, bool awaited) override;
  void Compute(Group* group) override;
  absl::Status Await(IsCancelled is_cancelled, bool* at_end) override;
  bool ReadsWait() override;
  bool Remote() override;

  Outcome Choose(Ref* ref);
  bool ComputeTogether(std::vector<Result>& results);
  void ComputeOne(Result& result);
  // Drops what was computed ahead, and lets `move` take the sole view
  // elsewhere.
  void Rewind(const std::function<void(Cursor&)>& move);
  void HandOut(Place place, bool ended);
  // These two need loop_mu_.
  bool HasCounted() const;
  void Count();

  const std::shared_ptr<const Program> program_;
  const std::unique_ptr<Functions> functions_;
  StreamContext context_;
  std::unique_ptr<Stream> stream_;         // Guarded by plan_mu_.
  bool at_end_ = false, failing_ = false;  // Guarded by plan_mu_.
  bool is_out_of_memory_ = false;          // The same.
  // Set if it is the only stage, whose refs are then computed only once.
  ViewStage* only_stage_ = nullptr;
  // Of a recent element. They decide how many make a group.
  std::atomic<int64_t> element_nanoseconds_{1}, element_bytes_{1};

  // The consumer's own.
  std::shared_ptr<Results> current_;
  size_t next_result_ = 0;
  bool has_raised_ = false, has_given_ = false;

  std::mutex loop_mu_;  // Guards all below, and is never held during a wait.
  Place received_;
  bool ended_ = false, has_looked_ = false;
  // If the loop reports back: the places after the elements that are on their
  // way to it, and how many came before those.
  std::deque<Place> under_way_;
  int64_t before_those_ = 0;
  std::optional<Place> end_;
  Passes::Nexts published_;
  IteratorState described_;
  bool is_described_ = false;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_RUN_H_
