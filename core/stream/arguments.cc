#include "core/stream/arguments.h"

#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace tfsnap {
namespace {

std::map<std::string, MakeStage>& StagesByName() {
  static auto& stages = *new std::map<std::string, MakeStage>;
  return stages;
}

// Stands in for an input that is missing, until the stream is refused.
class NoStage : public Stage {
 public:
  explicit NoStage(StreamContext* context) : Stage(context, nullptr) {}
  Gives gives() const override { return Gives::kOther; }
  int columns() const override { return 0; }
};

}  // namespace

bool RegisterStage(const std::string& name, MakeStage make) {
  return StagesByName().emplace(name, make).second;
}

absl::StatusOr<std::unique_ptr<Stage>> Arguments::Parse(
    StreamContext* context, std::unique_ptr<Stage> source) {
  Arguments self(context);
  if (source) self.stack_.push_back(std::move(source));
  const auto awaits_collate = [&] {
    return !self.stack_.empty() && self.stack_.back()->needs_collate();
  };
  for (const std::string& stage : context->program.stages) {
    self.Read(stage);
    const auto maker = StagesByName().find(self.Word());
    if (self.Check(maker != StagesByName().end())) {
      self.Check(!awaits_collate() || maker->first == "collate");
      std::unique_ptr<Stage> made = maker->second(self);
      made->name = maker->first;
      made->number = &stage - context->program.stages.data();
      self.stack_.push_back(std::move(made));
    }
    if (!self.Check(self.next_ == self.words_.size())) {
      return InvalidArgument("The stream has the stage \"", stage,
                             "\", which is malformed or from a later release.");
    }
  }
  if (self.stack_.size() == 1 && !awaits_collate()) return self.Input();
  return InvalidArgument("The stream's stages do not fit together.");
}

absl::StatusOr<std::vector<SlotSpec>> Arguments::ParseSlots(
    const std::vector<std::string>& slots, const std::vector<std::string>& keys,
    bool shared) {
  Arguments self(nullptr);
  std::vector<SlotSpec> specs;
  for (const std::string& slot : slots) {
    self.Read(slot);
    SlotSpec& spec = specs.emplace_back();
    const int64_t key = self.Int(-1, static_cast<int64_t>(keys.size()) - 1);
    if (key >= 0) spec.step = StepState::Of(keys[key]);
    spec.use = self.Word();
    spec.pinned = self.Int(-1, kEndless);
    spec.per_epoch = self.Int(0, kEndless);
    spec.follows = self.Ints(0, slots.size() - 1);
    spec.sources = self.Ints(0, slots.size() - 1);
    for (const bool of_shared : {false, true}) {
      std::vector<int64_t> seeds =
          self.Ints(std::numeric_limits<int64_t>::min());
      if (of_shared == shared) spec.seeds = std::move(seeds);
    }
    if (!self.Check(self.next_ == self.words_.size()))
      return InvalidArgument("The stream has the malformed slot \"", slot,
                             "\".");
  }
  return specs;
}

void Arguments::Read(const std::string& line) {
  words_ = absl::StrSplit(line, ' ');
  next_ = 0;
}

std::unique_ptr<Stage> Arguments::Input() {
  if (!Check(!stack_.empty())) return std::make_unique<NoStage>(context_);
  std::unique_ptr<Stage> stage = std::move(stack_.back());
  stack_.pop_back();
  return stage;
}

std::string Arguments::Word() {
  return Check(next_ < words_.size()) ? words_[next_++] : "";
}

int64_t Arguments::Int(int64_t least, int64_t most) {
  int64_t value;
  const bool parsed = absl::SimpleAtoi(Word(), &value);
  return Check(parsed && value >= least && value <= most) ? value : least;
}

std::vector<int64_t> Arguments::Ints(int64_t least, int64_t most) {
  std::vector<int64_t> values(Int(0, words_.size()));
  for (int64_t& value : values) value = Int(least, most);
  return values;
}

int Arguments::Slot(bool optional) {
  return Int(optional ? -1 : 0, context_->passes.size() - 1);
}

const ViewSource* Arguments::ViewInput() {
  const auto& views = context_->program.views;
  const auto found = views.find(Int());
  return Check(found != views.end()) ? found->second.get() : nullptr;
}

Array Arguments::ArrayInput() {
  const Arrays& tensors = context_->program.arrays;
  const int64_t number = Int(0, static_cast<int64_t>(tensors.size()) - 1);
  return ok_ ? tensors[number] : Array();
}

Arrays Arguments::ArrayInputs() {
  Arrays tensors(Int(0, words_.size()));
  for (Array& tensor : tensors) tensor = ArrayInput();
  return tensors;
}

}  // namespace tfsnap
