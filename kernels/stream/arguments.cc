#include "kernels/stream/arguments.h"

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
  bool GivesGroups() const override { return false; }
  int columns() const override { return 0; }
};

}  // namespace

bool RegisterStage(const std::string& name, MakeStage make) {
  return StagesByName().emplace(name, make).second;
}

absl::StatusOr<std::unique_ptr<Stage>> Arguments::Parse(
    const std::vector<std::string>& stages, const std::vector<Tensor>& tensors,
    StreamContext* context, std::unique_ptr<Stage> source) {
  Arguments self(tensors, context);
  if (source) self.stack_.push_back(std::move(source));
  for (const std::string& stage : stages) {
    self.words_ = absl::StrSplit(stage, ' ');
    self.next_ = 0;
    const auto maker = StagesByName().find(self.Word());
    if (self.Check(maker != StagesByName().end())) {
      std::unique_ptr<Stage> made = maker->second(self);
      self.stack_.push_back(std::move(made));
    }
    if (!self.Check(self.next_ == self.words_.size())) {
      return InvalidArgument("The stream has the stage \"", stage,
                             "\", which is malformed or from a later release.");
    }
  }
  if (self.stack_.size() == 1) return self.Input();
  return InvalidArgument("The stream's stages do not fit together.");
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

Tensor Arguments::TensorInput() {
  const int64_t number = Int(0, static_cast<int64_t>(tensors_.size()) - 1);
  return ok_ ? tensors_[number] : Tensor();
}

std::vector<Tensor> Arguments::TensorInputs() {
  std::vector<Tensor> tensors(Int(0, words_.size()));
  for (Tensor& tensor : tensors) tensor = TensorInput();
  return tensors;
}

}  // namespace tfsnap
