// A stream is a tree of stages, whose leaves read views.
//
// Stages pass on references to elements, and not values. Choosing the elements
// of a batch (Next) is thus cheap and has a small state, and computing them
// (Compute) can be left to other threads, for this host's rows alone.
#ifndef TFSNAP_CORE_STREAM_STAGE_H_
#define TFSNAP_CORE_STREAM_STAGE_H_

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "core/base/timing.h"
#include "core/order/random.h"
#include "core/stream/bookmark.h"
#include "core/stream/program.h"
#include "core/stream/step_times.h"

namespace tfsnap {

class Functions;
class ViewStage;

// Says how to compute an element. Only the stage that made it can read it.
struct Ref {
  template <typename T>
  T& As() const {
    return *static_cast<T*>(origin.get());
  }

  std::shared_ptr<void> origin;
  int64_t index = 0;     // Within the origin.
  int64_t examples = 1;  // More than one in a batch.
  int lane = 0;          // Decides which host gets it, as for a view's rows.
};
using Refs = absl::Span<const Ref>;

// Tells an element from all others of an iterator. It comes from the stored
// rows in the element, so it needs no state, and is the same whichever steps
// are fused and however many hosts there are.
struct Key {
  // Of one of the elements that are made from this one.
  Key Within(uint64_t which) const {
    return {pass, index, Hash(copy, which), source, phase, lane};
  }
  // Of the batch whose last row this is.
  Key AsBatch() const { return Within(-1); }
  uint64_t InPass() const { return Hash(index, copy); }
  // The sum of its rows' hashes if that is known, and otherwise its last row's.
  uint64_t Digest() const { return rows ? rows : InPass(); }

  int64_t pass = 0;  // From 0 in each iterator.
  int64_t index = 0;
  uint64_t copy = 0;
  // Which of a mix's datasets it is from, and how often the weights have
  // changed.
  uint64_t source = 0;
  int phase = 0;
  int lane = 0;       // Of its `global_shuffle`, if any.
  uint64_t rows = 0;  // For Digest.
  bool is_gone =
      false;  // Whether it is a row of a snapshot that has left its list.
  // For a record that is read with no index. Its index is then its offset.
  const std::string* file = nullptr;
};

// What a call of Next has come to.
enum class Outcome {
  kElement,
  kEnd,     // It stays so until the next Start.
  kNotYet,  // Nothing is lost; the caller keeps what it has, and comes again.
  kFailed,  // The same, with an error that may pass.
  kLost,    // An error has taken the place of an element.
};

// What the stages of a stream share. Compute uses only the first paragraph, and
// of the passes only their seeds and first numbers.
struct StreamContext {
  explicit StreamContext(const Program& program)
      : program(program),
        passes(program.slots, program.audience, !program.has_looks),
        times(program.is_timed ? program.stages.size() : 0) {}

  // Whether a Next has gone on for so long that Ctrl-C should get a chance.
  bool OutOfTime() const { return timing::Now() > deadline; }
  // Sets `error`, and says whether it costs an element.
  Outcome Fail(absl::Status status);

  const Program& program;
  Passes passes;
  StepTimes times;
  Functions* functions = nullptr;

  bool reads_all = true;  // Whether every row that is chosen is also read.
  // Whether a state checks all the rows since its bookmark, and not only the
  // last. It must where a buffer hides that a filter has kept other rows.
  bool has_filter = false, checks_all_rows = false;
  bool divides_view = false;  // Whether shares take rows from a view's batches.

  // For the current call of Next.
  bool awaited = true;  // The consumer is waiting for this very element.
  // False while a stage looks ahead. How far it does so depends on timing, so
  // no pass begins then, or hosts would disagree on how many have.
  bool needed = true;
  bool hurries = false;  // As for a Cursor.
  absl::Time deadline = absl::InfiniteFuture();
  int64_t to_replay = 0;  // The examples left before a restore's position.

  // From the last call of Next.
  absl::Status error;
  ViewStage* starved = nullptr;  // The one that is waiting for its save.
  bool wants_bookmark = false;
  int64_t planned_bytes = 0;

  bool met_damage = false;  // Whether ignore_errors has passed over any.
};

// Marks an error from reading as one that may pass, unless the data is to
// blame.
absl::Status FromReading(absl::Status status);

struct Request {
  static Request All(int columns) { return {std::vector<bool>(columns, true)}; }

  std::vector<bool> wanted;
  // Only to choose elements, which are computed in full later. A function that
  // has no part in the wanted columns need not run.
  bool peek = false;
  // With `peek`: only the cells' shapes are wanted, so they may have no data.
  bool shapes_only = false;
};

// The steps that choose elements, as a state names them, each with its slot.
struct ChoosingSteps {
  void Add(std::string step, int slot = -1) {
    steps.push_back(std::move(step));
    slots.push_back(slot);
  }

  std::vector<std::string> steps;
  std::vector<int> slots;
};

// One thread at a time calls the methods, except that Compute and KeyOf may run
// on any. By default a stage has one input, and passes everything through to
// it.
class Stage {
 public:
  enum class Gives { kRowGroups, kViewBatches, kOther };

  virtual ~Stage() = default;

  // Begins a pass.
  void Start() {
    returned_.clear();
    StartPass();
  }
  Outcome Next(Ref* ref) {
    const StepTimes::Scope timed(context_.times, number);
    if (returned_.empty()) return Choose(ref);
    *ref = std::move(returned_.front());
    returned_.pop_front();
    return Outcome::kElement;
  }

  // The values of elements that Next has given. There is at least one.
  absl::StatusOr<Table> Compute(Refs refs, const Request& request) {
    const Working working(*this);
    return ComputeOwn(refs, request);
  }
  virtual Key KeyOf(const Ref& ref) const { return input().KeyOf(ref); }
  // The first stage, if the elements are its stored rows with nothing done to
  // them.
  virtual ViewStage* Stored() { return input().Stored(); }
  // What its refs' origins are.
  virtual Gives gives() const { return input().gives(); }
  // Whether its refs are groups that only a "collate" right after it can take.
  virtual bool needs_collate() const { return false; }
  virtual int columns() const { return input().columns(); }

  // A stage that chooses nothing leaves no trace in a state, so that it may be
  // changed, added or removed between runs.
  virtual bool chooses() const { return true; }
  virtual void Describe(ChoosingSteps*) const {}
  // The stage's own state, without that of its inputs.
  virtual void Save(BookmarkWriter*) const {}
  virtual void Restore(BookmarkReader*) {}
  // Called when a restore has made all its refs, on the inputs first.
  virtual absl::Status FinishRestore() { return absl::OkStatus(); }
  // How many elements it holds.
  virtual int64_t buffered() const { return 0; }
  // An element of this stage that waits in the buffer of a later one.
  virtual void SaveRef(const Ref& ref, BookmarkWriter* out) const {
    input().SaveRef(ref, out);
  }
  virtual Ref RestoreRef(BookmarkReader* in) { return input().RestoreRef(in); }

  // The state of the whole tree. What a stage has taken early is saved with the
  // stage that has chosen it, which gives it again after a restore.
  using Early = std::vector<std::pair<const Stage*, const Ref*>>;
  void SaveAll(BookmarkWriter* out, Early early = {}) const;
  void RestoreAll(BookmarkReader* in);
  // Has Next give these first.
  void Return(const std::vector<Ref>& refs) {
    returned_.insert(returned_.begin(), refs.begin(), refs.end());
  }
  bool has_returned() const { return !returned_.empty(); }

  // Takes as much of its input as it could ever have taken by now, so that this
  // no longer depends on timing. It gives kElement once it has.
  virtual Outcome TakeAhead() { return Outcome::kElement; }
  // Forgets the rows that it holds of snapshots that have left their list.
  virtual void DropGone() { DropGoneFrom(*this, &returned_); }
  // The TFRecord files that it names, whose content a state must identify.
  virtual std::vector<std::string> Files() const { return {}; }
  // Lets go of the elements that it holds. Nothing is chosen afterwards.
  virtual void FreeBuffers() {}
  // Forgets what is left of an element that it gives in several parts.
  virtual void DropParts() {}
  // Stock's repeat begins a pass after its last, which its shuffles count.
  virtual void SpendPass() {
    for (const auto& each : inputs_) each->SpendPass();
  }
  // A later cache begins a pass, which must repeat the first one.
  virtual void Rewind() {}
  // A later stage passes over its errors.
  virtual void NoteErrorsAreIgnored() {}
  // Tells it of a later cache, and of its own place before that.
  virtual void RememberIn(const std::shared_ptr<CachedPass>& /*cached*/,
                          int /*place*/) {}

  // Visits the inputs, and then this stage.
  template <typename Visit>
  void ForEach(const Visit& visit) {
    for (const auto& input : inputs_) input->ForEach(visit);
    visit(*this);
  }
  Stage& input() const { return *inputs_[0]; }

  std::string name;    // In the table of stages.
  size_t number = -1;  // Among the program's stages, if it is one of those.

 protected:
  Stage(StreamContext* context, std::unique_ptr<Stage> input)
      : context_(*context) {
    if (input) inputs_.push_back(std::move(input));
  }

  // Shows some work under its step's name in the host's profiler, and counts
  // its time.
  class Working {
   public:
    explicit Working(const Stage& stage);

   private:
    const StepTimes::Scope timed_;
    const std::shared_ptr<void> trace_;
  };

  virtual absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) {
    return input().Compute(refs, request);
  }
  virtual void StartPass() { input().Start(); }
  virtual Outcome Choose(Ref* ref) { return input().Next(ref); }
  // Appends the input's elements that it has taken and not yet used.
  virtual void ListEarly(Early*) const {}

  // Of the element that some of the input's make up.
  Key KeyOfAll(Refs refs) const;

  template <typename List>
  static void DropGoneFrom(const Stage& giver, List* refs) {
    const auto is_gone = [&](const Ref& ref) {
      return giver.KeyOf(ref).is_gone;
    };
    refs->erase(std::remove_if(refs->begin(), refs->end(), is_gone),
                refs->end());
  }

  // A list of the input's elements.
  template <typename List>
  void SaveRefs(const List& refs, BookmarkWriter* out) const {
    out->Put(refs.size());
    for (size_t i = 0; i < refs.size(); ++i) {
      // The origins of a large buffer have left the processor's cache.
      if (i + 16 < refs.size()) __builtin_prefetch(refs[i + 16].origin.get());
      input().SaveRef(refs[i], out);
    }
  }
  template <typename List>
  void RestoreRefs(BookmarkReader* in, List* refs) {
    refs->clear();
    for (size_t n = in->GetCount(); n > 0 && in->ok(); --n) {
      refs->push_back(input().RestoreRef(in));
    }
  }

  StreamContext& context_;
  std::vector<std::unique_ptr<Stage>> inputs_;

 private:
  std::deque<Ref> returned_;  // Given before anything new is chosen.
};

// One element's tensors.
absl::StatusOr<Arrays> ArraysOf(const Table& table, int64_t i);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_STAGE_H_
