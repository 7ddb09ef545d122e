// "window SIZE SHIFT STRIDE DROP_REMAINDER COLLATION": stock's windows, each as
// a batch of its rows.
#include "core/fetch/batch_limit.h"
#include "core/stream/arguments.h"
#include "core/stream/collation.h"

namespace tfsnap {

namespace {

class WindowStage : public Stage {
 public:
  explicit WindowStage(Arguments& arguments)
      : Stage(arguments.context(), arguments.Input()),
        size_(arguments.Int(1, INT32_MAX)),
        shift_(arguments.Int(1, INT32_MAX)),
        stride_(arguments.Int(1, INT32_MAX)),
        span_((size_ - 1) * stride_ + 1),
        drops_(arguments.Flag()),
        collation_(arguments, input()) {}

  ViewStage* Stored() override { return nullptr; }
  Gives gives() const override { return Gives::kOther; }

  void StartPass() override {
    buffer_.clear();
    errors_.clear();
    to_skip_ = 0;
    Stage::StartPass();
  }

  // As in stock, a row that has failed keeps its place, and costs its windows.
  Outcome Choose(Ref* ref) override {
    while (buffer_.size() < span_) {
      if (buffer_.size() >= most_rows_) {
        context_.error = absl::ResourceExhaustedError(
            "A `window` would take over half of the memory that this process "
            "can have. Use a smaller one.");
        return Outcome::kFailed;
      }
      const Outcome outcome = input().Next(ref);
      if (outcome == Outcome::kEnd) break;
      if (outcome == Outcome::kNotYet || outcome == Outcome::kFailed)
        return outcome;
      if (to_skip_ > 0) {
        --to_skip_;
      } else {
        buffer_.push_back(outcome == Outcome::kLost ? Ref() : std::move(*ref));
        errors_.push_back(outcome == Outcome::kLost ? context_.error
                                                    : absl::OkStatus());
      }
    }
    if (buffer_.empty() || (drops_ && buffer_.size() < span_))
      return Outcome::kEnd;
    std::vector<Ref> rows;
    rows.reserve((buffer_.size() + stride_ - 1) / stride_);
    absl::Status error;
    for (size_t i = 0; i < buffer_.size(); i += stride_) {
      rows.push_back(buffer_[i]);
      error.Update(errors_[i]);
    }
    const size_t passed = std::min(shift_, buffer_.size());
    buffer_.erase(buffer_.begin(), buffer_.begin() + passed);
    errors_.erase(errors_.begin(), errors_.begin() + passed);
    to_skip_ = shift_ - passed;
    if (!error.ok()) return context_.Fail(error);
    *ref = AsOneExample(RowGroup::Of(std::move(rows)));
    return Outcome::kElement;
  }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    return collation_.Compute(refs, request);
  }

  // The last windows may all end with the same row.
  Key KeyOf(const Ref& ref) const override {
    return input().KeyOf(ref.As<RowGroup>().rows[0]).AsBatch();
  }

  void Describe(ChoosingSteps* out) const override {
    out->Add(
        absl::StrCat("window ", size_, " ", shift_, " ", stride_, " ", drops_));
  }
  void FreeBuffers() override { buffer_.clear(); }
  int64_t buffered() const override { return buffer_.size(); }

  void Save(BookmarkWriter* out) const override {
    out->Put(buffer_.size());
    for (const Ref& row : buffer_) {
      out->Put(row.origin != nullptr);
      if (row.origin) input().SaveRef(row, out);
    }
    out->Put(to_skip_);
  }

  void Restore(BookmarkReader* in) override {
    for (size_t n = in->GetCount(); n > 0 && in->ok(); --n) {
      const bool is_there = in->Get();
      buffer_.push_back(is_there ? input().RestoreRef(in) : Ref());
      errors_.push_back(
          is_there ? absl::OkStatus()
                   : InvalidArgument("A row of this window failed before the "
                                     "iterator's state was taken."));
    }
    to_skip_ = in->Get();
  }

  void SaveRef(const Ref& ref, BookmarkWriter* out) const override {
    collation_.SaveRef(ref, out);
  }
  Ref RestoreRef(BookmarkReader* in) override {
    return AsOneExample(collation_.RestoreRef(in));
  }

 private:
  static Ref AsOneExample(Ref window) {
    window.examples = 1;
    return window;
  }

  const size_t size_, shift_, stride_, span_;
  const bool drops_;
  const Collation collation_;
  const size_t most_rows_ = MemoryLimit() / (4 * sizeof(Ref));
  std::deque<Ref> buffer_;           // From the next window's first row on.
  std::deque<absl::Status> errors_;  // For each of those.
  size_t to_skip_ = 0;               // The rows between two windows.
};

}  // namespace

TFSNAP_STAGE("window", WindowStage);

}  // namespace tfsnap
