// "interleave INTERLEAVING COLUMNS FUNCTION": over the datasets of the host's
// that a function returns, whose elements have COLUMNS tensors.
#include "core/base/host.h"
#include "core/base/interrupts.h"
#include "core/stream/element_function.h"
#include "core/stream/interleaving_stage.h"

namespace tfsnap {

namespace {

// A position counts the elements and the errors before it.
class CountingReader : public InnerReader {
 public:
  CountingReader(Functions::Iterator next, size_t columns)
      : next_(std::move(next)), columns_(columns) {}

  int64_t position() const override { return position_; }

  absl::Status SkipTo(int64_t position) override {
    for (std::optional<CtrlC> ctrl_c; position_ < position && !has_ended_;
         ++position_) {
      if (!ctrl_c) ctrl_c.emplace();
      TFSNAP_TRY(ctrl_c->Check());
      if (const absl::Status status = Next().status(); MayPass(status))
        return status;
    }
    return absl::OkStatus();
  }

  absl::Status Read(bool many, InnerBlock* block) override {
    constexpr size_t kMostElements = 256, kMostBytes = 1 << 20;
    const absl::Time deadline = timing::Now() + absl::Milliseconds(1);
    for (size_t bytes = 0; !has_ended_;) {
      absl::StatusOr<Arrays> element = Next();
      if (!element.ok() && !block->elements.empty()) {
        held_ = element.status();
        break;
      }
      if (has_ended_) break;
      ++position_;
      TFSNAP_TRY(element.status());
      for (const Array& cell : *element) bytes += cell.bytes();
      block->elements.push_back(*std::move(element));
      block->positions.push_back(position_);
      if (!many || block->size() == kMostElements || bytes > kMostBytes ||
          timing::Now() > deadline)
        break;
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Arrays> Next() {
    if (!held_.ok()) return std::exchange(held_, {});
    absl::StatusOr<Arrays> element = next_();
    const absl::Status& status = element.status();
    if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
        absl::IsAborted(status))
      return Passing(status);
    has_ended_ = element.ok() && element->empty();
    if (!element.ok() || has_ended_ || element->size() == columns_)
      return element;
    return InvalidArgument("An inner dataset has given ", element->size(),
                           " tensors instead of ", columns_, ".");
  }

  const Functions::Iterator next_;
  const size_t columns_;
  int64_t position_ = 0;
  absl::Status held_;  // An error that has come after a block's elements.
  bool has_ended_ = false;
};

class HostDatasets : public InnerKind {
 public:
  HostDatasets(Arguments& arguments, int input_columns)
      : functions_(*arguments.context()->functions),
        columns_(arguments.Int(1, INT32_MAX)),
        function_(arguments, input_columns) {
    arguments.Check(function_.results() == 1);
  }

  int columns() const override { return columns_; }

  absl::StatusOr<std::unique_ptr<InnerReader>> Open(Stage& input,
                                                    const Ref& outer) override {
    TFSNAP_ASSIGN(const Table table,
                  function_.Apply(input, {&outer, 1}, Request::All(1)));
    TFSNAP_ASSIGN(const Array dataset, table[0][0].Whole());
    TFSNAP_ASSIGN(Functions::Iterator next, functions_.Iterate(dataset));
    return std::make_unique<CountingReader>(std::move(next), columns_);
  }

  absl::StatusOr<Table> ValuesOf(Refs refs, const Request& request) override {
    std::vector<const Arrays*> elements;
    for (const Ref& ref : refs)
      elements.push_back(&ref.As<InnerBlock>().elements[ref.index]);
    return TableOf(elements, request.wanted);
  }

 private:
  Functions& functions_;
  const int columns_;
  ElementFunction function_;
};

struct Interleave : InterleavingStage {
  explicit Interleave(Arguments& arguments)
      : InterleavingStage(arguments, "interleave") {
    kind_ = std::make_unique<HostDatasets>(arguments, input().columns());
  }
};

}  // namespace

TFSNAP_STAGE("interleave", Interleave);

}  // namespace tfsnap
