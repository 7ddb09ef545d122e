// "listed VALUES SLOT IDENTITY": the entries of a vector, such as names of
// files. SLOT counts its passes. IDENTITY is a hash of them, or "files" if they
// name TFRecord files, which are known by their content.
#include "core/base/host.h"
#include "core/stream/arguments.h"
#include "core/view/node.h"

namespace tfsnap {

namespace {

// A ref's origin is the number of its pass.
class Listed : public Stage {
 public:
  explicit Listed(Arguments& arguments)
      : Stage(arguments.context(), nullptr),
        values_(arguments.ArrayInput()),
        slot_(arguments.Slot()),
        identity_(arguments.Word()) {
    arguments.Check(values_.shape.rank() == 1 &&
                    (identity_ != "files" || values_.dtype == DType::kString));
  }

  int columns() const override { return 1; }
  ViewStage* Stored() override { return nullptr; }
  Gives gives() const override { return Gives::kOther; }

  void StartPass() override {
    pass_ = std::make_shared<int64_t>(context_.passes.Take(slot_));
    next_ = 0;
  }

  Outcome Choose(Ref* ref) override {
    if (next_ == values_.shape[0]) return Outcome::kEnd;
    *ref = {pass_, next_++};
    return Outcome::kElement;
  }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request&) override {
    Arrays cells;
    for (const Ref& ref : refs) cells.push_back(values_.Row(ref.index));
    return Table{Values(std::move(cells))};
  }

  Key KeyOf(const Ref& ref) const override {
    return {ref.As<int64_t>() - context_.passes[slot_].first, ref.index};
  }

  std::vector<std::string> Files() const override {
    std::vector<std::string> files;
    for (int64_t i = 0; identity_ == "files" && i < values_.shape[0]; ++i)
      files.emplace_back(host::StringAt(values_.data, i));
    return files;
  }

  void Describe(ChoosingSteps* out) const override {
    out->Add(absl::StrCat("a list of ", values_.shape[0], " ",
                          identity_ == "files"
                              ? identity_
                              : "values with the hash " + identity_),
             slot_);
  }

  void Save(BookmarkWriter* out) const override {
    out->Put(*pass_);
    out->Put(next_);
  }

  void Restore(BookmarkReader* in) override {
    pass_ = std::make_shared<int64_t>(in->GetBelow(kEndless));
    context_.passes.SetNext(slot_, *pass_ + 1);
    next_ = in->GetBelow(values_.shape[0] + 1);
  }

  void SaveRef(const Ref& ref, BookmarkWriter* out) const override {
    out->Put(*pass_ - ref.As<int64_t>());
    out->Put(ref.index);
  }

  Ref RestoreRef(BookmarkReader* in) override {
    const int64_t pass = *pass_ - in->GetBelow(*pass_ + 1);
    return {std::make_shared<int64_t>(pass),
            static_cast<int64_t>(in->GetBelow(values_.shape[0]))};
  }

 private:
  const Array values_;
  const int slot_;
  const std::string identity_;
  std::shared_ptr<int64_t> pass_;
  int64_t next_ = 0;
};

}  // namespace

TFSNAP_STAGE("listed", Listed);

}  // namespace tfsnap
