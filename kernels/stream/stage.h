// A stream is a tree of stages. It runs the steps that a view cannot, because
// they call a function or keep a buffer.
//
// Stages pass on references to elements, and not values. Choosing the elements
// of a batch (Next) is thus cheap and has a small state, and computing them
// (Compute) can be left to other threads, for this host's rows alone.
#ifndef TFSNAP_KERNELS_STREAM_STAGE_H_
#define TFSNAP_KERNELS_STREAM_STAGE_H_

#include <memory>
#include <string>
#include <vector>

#include "kernels/common/timing.h"
#include "kernels/stream/bookmark.h"
#include "kernels/stream/table.h"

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

// What a call of Next has come to.
enum class Got {
  kElement,
  kEnd,     // It stays so until the next Start.
  kNotYet,  // Nothing is lost; the caller keeps what it has, and comes again.
  kFailed,  // The same, with an error that may pass.
  kLost,    // An error has taken the place of an element.
};

// What the stages of a stream share. Compute uses only `functions`.
struct StreamContext {
  // Whether a Next has gone on for so long that Ctrl-C should get a chance.
  bool OutOfTime() const { return timing::Now() > deadline; }
  // Sets `error`, and says whether it costs an element.
  Got Fail(absl::Status status);

  Functions* functions = nullptr;
  int64_t epoch = 0;
  bool among_hosts = false;  // Whether other hosts must choose the same rows.
  bool looks_ahead = true;   // Whether elements may be computed early.
  bool reads_all = true;     // Whether every row that is chosen is also read.

  // For the current call of Next.
  bool awaited = true;  // The consumer needs this very element.
  absl::Time deadline = absl::InfiniteFuture();
  int64_t to_replay = 0;  // The examples left before a restore's position.

  // From the last call of Next.
  absl::Status error;
  ViewStage* starved = nullptr;  // The one that is waiting for its save.
  bool wants_bookmark = false;

  bool seeds_changed = false;  // By a restore.
};

// Marks an error as one from reading, and not from a function.
absl::Status FromReading(absl::Status status);
// Whether computing the same elements again may work.
bool MayPass(const absl::Status& status);

struct Request {
  static Request All(int columns) { return {std::vector<bool>(columns, true)}; }

  std::vector<bool> wanted;
  // Only to choose elements, which are computed in full later. A function that
  // has no part in the wanted columns need not run.
  bool peek = false;
  // With `peek`: only the cells' shapes are wanted, so they may have no data.
  bool shapes_only = false;
};

// One thread at a time calls the methods, except that Compute may run on any.
// By default a stage has one input, and passes everything through to it.
class Stage {
 public:
  virtual ~Stage() = default;

  // Begins a pass.
  virtual void Start() { input().Start(); }
  virtual Got Next(Ref* ref) { return input().Next(ref); }

  // The values of elements that Next has given. There is at least one.
  virtual absl::StatusOr<Table> Compute(Refs refs, const Request& request) {
    return input().Compute(refs, request);
  }
  // The first stage, if the elements are its stored rows with nothing done to
  // them.
  virtual ViewStage* Stored() { return input().Stored(); }
  // Whether a ref's origin is a RowGroup.
  virtual bool GivesGroups() const { return input().GivesGroups(); }
  virtual int columns() const { return input().columns(); }

  // What decides the order, for a restore to compare; empty if nothing does.
  virtual std::string Describe() const { return ""; }
  // The stage's own state, without that of its inputs.
  virtual void Save(BookmarkWriter*) const {}
  virtual void Restore(BookmarkReader*) {}
  // How many elements Save writes.
  virtual int64_t buffered() const { return 0; }
  // An element of this stage that waits in the buffer of a later one.
  virtual void SaveRef(const Ref& ref, BookmarkWriter* out) const {
    input().SaveRef(ref, out);
  }
  virtual Ref RestoreRef(BookmarkReader* in) { return input().RestoreRef(in); }

  // Takes as much of its input as it could ever have taken by now, so that this
  // no longer depends on timing. It gives kElement once it has.
  virtual Got TakeAhead() { return Got::kElement; }

  // A cache after this stage begins a pass, which must repeat the first one.
  virtual void Rewind() {}

  // Visits the inputs, and then this stage.
  template <typename Visit>
  void ForEach(const Visit& visit) {
    for (const auto& input : inputs_) input->ForEach(visit);
    visit(*this);
  }

 protected:
  Stage(StreamContext* context, std::unique_ptr<Stage> input)
      : context_(*context) {
    if (input) inputs_.push_back(std::move(input));
  }

  Stage& input() const { return *inputs_[0]; }

  // A list of the input's elements.
  template <typename List>
  void SaveRefs(const List& refs, BookmarkWriter* out) const {
    out->Put(refs.size());
    for (const Ref& ref : refs) input().SaveRef(ref, out);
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
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_STREAM_STAGE_H_
