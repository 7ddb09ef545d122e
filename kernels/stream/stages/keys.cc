// Two stages that add a first column with each element's key, a vector from
// which the map after them draws its random numbers. Its first two numbers tell
// the element from all others, and are the same after any restore.
//
// "keys CACHED" counts the elements. CACHED says that a cache comes later, so
// that all epochs must have the same keys.
//
// "view_keys OF_BATCHES" is for a stream that begins with a ViewBatches, and
// has no state. For a batch, the key goes on with the rest of its ElementKey.
#include <vector>

#include "kernels/common/dataset_support.h"
#include "kernels/stream/arguments.h"
#include "kernels/stream/collation.h"
#include "kernels/stream/numbered_stage.h"
#include "kernels/stream/view_stage.h"

namespace tfsnap {

namespace {

absl::StatusOr<Table> WithKeys(Cells keys, Stage& input, Refs refs,
                               const Request& request) {
  const Request rest{{request.wanted.begin() + 1, request.wanted.end()},
                     request.peek,
                     request.shapes_only};
  TFSNAP_ASSIGN(Table table, input.Compute(refs, rest));
  table.insert(table.begin(), Values(std::move(keys)));
  return table;
}

// An element's number has the count of this epoch's passes in its high bits.
// Counting on through the passes would not do, since it depends on timing how
// far a pass was read ahead when a `take` has ended it.
class Keys : public NumberedStage {
 public:
  explicit Keys(Arguments& arguments)
      : NumberedStage(arguments.context(), arguments.Input()),
        cached_(arguments.Flag()) {}

  int columns() const override { return input().columns() + 1; }

  void Start() override {
    if (std::exchange(epoch_, context_.epoch) != context_.epoch) passes_ = 0;
    NumberedStage::Start();
    next_ = passes_++ % (1 << 26) << 36;
  }
  void Rewind() override { passes_ = 0; }

  Got Next(Ref* ref) override {
    const Got got = NumberedStage::Next(ref);
    if (got == Got::kElement) ref->lane = ref->As<Ref>().lane;
    return got;
  }

  absl::StatusOr<Table> Compute(Refs refs, const Request& request) override {
    std::vector<Ref> inner;
    Cells keys;
    for (const Ref& ref : refs) {
      keys.emplace_back(Int64Vector({cached_ ? 0 : context_.epoch, ref.index}));
      inner.push_back(ref.As<Ref>());
    }
    return WithKeys(std::move(keys), input(), inner, request);
  }

  void Save(BookmarkWriter* out) const override {
    NumberedStage::Save(out);
    out->Put(epoch_ + 1);
    out->Put(passes_);
  }
  void Restore(BookmarkReader* in) override {
    NumberedStage::Restore(in);
    epoch_ = in->GetBelow(2 * kEndless) - 1;
    passes_ = in->GetBelow(kEndless);
  }

 private:
  const bool cached_;
  int64_t epoch_ = -1, passes_ = 0;
};

class ViewKeys : public Stage {
 public:
  explicit ViewKeys(Arguments& arguments)
      : Stage(arguments.context(), arguments.Input()),
        of_batches_(arguments.Flag()) {
    arguments.Check(!of_batches_ || input().GivesGroups());
  }

  int columns() const override { return input().columns() + 1; }
  ViewStage* Stored() override { return nullptr; }

  absl::StatusOr<Table> Compute(Refs refs, const Request& request) override {
    Cells keys;
    for (const Ref& ref : refs)
      keys.emplace_back(of_batches_ ? OfBatch(ref.As<RowGroup>().rows)
                                    : OfRow(ref));
    return WithKeys(std::move(keys), input(), refs, request);
  }

 private:
  static const ElementKey& KeyBehind(const Ref& row) {
    return row.As<ViewStage::ItemGroup>().planned.key;
  }

  static Tensor OfRow(const Ref& row) {
    const ElementKey& key = KeyBehind(row);
    return Int64Vector(
        {key.pass,
         key.first + (key.places.empty() ? row.index : key.places[row.index])});
  }

  static Tensor OfBatch(const std::vector<Ref>& rows) {
    if (rows.empty()) return Int64Vector({0, 0, 0});
    const ElementKey& key = KeyBehind(rows[0]);
    std::vector<int64_t> numbers = {key.pass, key.first, key.rows};
    numbers.insert(numbers.end(), key.places.begin(), key.places.end());
    return Int64Vector(numbers);
  }

  const bool of_batches_;
};

TFSNAP_STAGE("keys", Keys);
TFSNAP_STAGE("view_keys", ViewKeys);

}  // namespace

}  // namespace tfsnap
