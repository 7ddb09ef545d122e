// "restack COLLATION": a view's batches, with the maps before this stage
// applied to their rows.
#include "core/stream/collation.h"

namespace tfsnap {
namespace {

// Its refs are the view's, so a state does not show whether there are such
// maps.
class Restack : public Stage {
 public:
  explicit Restack(Arguments& arguments)
      : Stage(arguments.context(), arguments.Input()),
        collation_(arguments, input()) {
    arguments.Check(input().gives() == Gives::kViewBatches);
  }

  bool chooses() const override { return false; }
  ViewStage* Stored() override { return nullptr; }
  Key KeyOf(const Ref& ref) const override {
    return input().KeyOf(ref).AsBatch();
  }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    std::vector<Ref> groups;
    for (const Ref& ref : refs) {
      std::vector<Ref> rows;
      rows.reserve(ref.examples);
      for (int64_t row = 0; row < ref.examples; ++row)
        rows.push_back({ref.origin, row});
      groups.push_back(RowGroup::Of(std::move(rows)));
    }
    return collation_.Compute(groups, request);
  }

 private:
  const Collation collation_;
};

TFSNAP_STAGE("restack", Restack);

}  // namespace
}  // namespace tfsnap
