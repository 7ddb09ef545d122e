#include "kernels/migrations/keys.h"

#include <numeric>

#include "kernels/common/dataset_support.h"

namespace tfsnap {
namespace {

absl::StatusOr<Table> WithoutKeys(Stage& input, Refs refs,
                                  const Request& request) {
  return input.Compute(refs,
                       {{request.wanted.begin() + 1, request.wanted.end()},
                        request.peek,
                        request.shapes_only});
}

// "view_keys OF_BATCHES", in the graphs of version 2: a first column with each
// element's key. Those functions choose nothing, so today's keys serve. That of
// a batch goes on with its number of rows, and the place of each.
class ViewKeys : public Stage {
 public:
  explicit ViewKeys(Arguments& arguments)
      : Stage(arguments.context(), arguments.Input()),
        of_batches_(arguments.Flag()) {}

  int columns() const override { return input().columns() + 1; }
  bool chooses() const override { return false; }
  ViewStage* Stored() override { return nullptr; }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    TFSNAP_ASSIGN(Table table, WithoutKeys(input(), refs, request));
    Arrays keys;
    for (size_t i = 0; i < refs.size(); ++i) {
      const Key key = input().KeyOf(refs[i]);
      std::vector<int64_t> numbers = {key.pass,
                                      static_cast<int64_t>(key.InPass())};
      if (of_batches_) {
        const bool has_rows = table[0].present() && table[0][i].shape.rank();
        numbers.push_back(has_rows ? table[0][i].shape[0] : 0);
        for (int64_t row = 0; row < numbers[2]; ++row) numbers.push_back(row);
      }
      keys.emplace_back(AsArray(Int64Vector(numbers)));
    }
    table.insert(table.begin(), Values(std::move(keys)));
    return table;
  }

 private:
  const bool of_batches_;
};

}  // namespace

// An element's number has the count of this epoch's passes in its high bits.
void OldKeys::StartPass() {
  if (epoch_ < 0) epoch_ = context_.passes.epoch();
  NumberedStage::StartPass();
  next_ = passes_++ % (1 << 26) << 36;
}

Outcome OldKeys::Choose(Ref* ref) {
  if (!used_) return input().Next(ref);
  const Outcome outcome = NumberedStage::Choose(ref);
  if (outcome == Outcome::kElement) ref->lane = ref->As<Ref>().lane;
  return outcome;
}

absl::StatusOr<Table> OldKeys::ComputeOwn(Refs refs, const Request& request) {
  if (!used_) return input().Compute(refs, request);
  std::vector<Ref> inner;
  Arrays keys;
  for (const Ref& ref : refs) {
    keys.emplace_back(Int64Array({cached_ ? 0 : epoch_, ref.index}, {2}));
    inner.push_back(ref.As<Ref>());
  }
  TFSNAP_ASSIGN(Table table, WithoutKeys(input(), inner, request));
  table.insert(table.begin(), Values(std::move(keys)));
  return table;
}

void OldKeys::Save(BookmarkWriter* out) const {
  NumberedStage::Save(out);
  out->Put(epoch_ + 1);
  out->Put(passes_);
}

void OldKeys::Restore(BookmarkReader* in) {
  NumberedStage::Restore(in);
  epoch_ = in->GetBelow(2 * kEndless) - 1;
  passes_ = in->GetBelow(kEndless);
}

void OldKeys::RestoreOld(BookmarkReader* in) {
  reads_old_ = true;
  Restore(in);
}

void OldKeys::SaveRef(const Ref& ref, BookmarkWriter* out) const {
  used_ ? NumberedStage::SaveRef(ref, out) : input().SaveRef(ref, out);
}

Ref OldKeys::RestoreRef(BookmarkReader* in) {
  if (used_) return NumberedStage::RestoreRef(in);
  if (reads_old_) in->GetNear(this);
  return input().RestoreRef(in);
}

TFSNAP_STAGE("keys", OldKeys);
TFSNAP_STAGE("view_keys", ViewKeys);

}  // namespace tfsnap
