#include "core/testing/programs.h"

#include "core/testing/must.h"

namespace tfsnap {
namespace {

class BodyFunction : public Function {
 public:
  explicit BodyFunction(Body body) : Function(1, 1), body_(std::move(body)) {}

  void Run(absl::Span<Call> calls) override {
    for (Call& call : calls) {
      const auto result = Apply(call.arguments[0]);
      call.status = result.status();
      if (result.ok()) call.results = {Int64Scalar(*result)};
    }
  }

 private:
  absl::StatusOr<int64_t> Apply(const Array& argument) const {
    if (argument.dtype != DType::kInt64 || !argument.shape.empty())
      return InvalidArgument("The function takes an int64 scalar.");
    return body_(IntsOf(argument)[0]);
  }

  const Body body_;
};

class OneFunction : public Functions {
 public:
  explicit OneFunction(Body body)
      : Functions(1, /*most_threads=*/4), body_(std::move(body)) {}

 private:
  absl::StatusOr<std::shared_ptr<Function>> Instantiate(int, Arrays,
                                                        bool) override {
    return std::make_shared<BodyFunction>(body_);
  }

  const Body body_;
};

}  // namespace

ColumnSpec Int64Column(Dims dims) {
  return {DType::kInt64, PartialShape(std::move(dims))};
}

ViewSource SourceOf(const std::vector<std::string>& roots, Lines steps,
                    std::vector<ColumnSpec> columns) {
  std::vector<Location> locations;
  for (const std::string& root : roots)
    locations.push_back({root, "test", /*wait=*/true, ""});
  ViewSource source;
  source.steps = std::move(steps);
  source.open = OpenerOf(std::move(locations));
  source.columns = std::move(columns);
  source.timeout = absl::Seconds(30);
  return source;
}

TestProgram::TestProgram(ViewSource source, Lines words, size_t outputs) {
  Must(source.Finish());
  views[0] = std::make_shared<ViewSource>(std::move(source));
  arrays = {Array(), Vector({}), Int64Scalar(-1)};
  slots.resize(2);
  slots[1].seeds = {3, 4};
  stages = std::move(words);
  columns = outputs;
  threads = 3;
}

absl::StatusOr<std::shared_ptr<Run>> TestProgram::Create() const {
  return Run::Create(std::make_shared<Program>(*this),
                     std::make_unique<OneFunction>(function), threads);
}

std::shared_ptr<Run> TestProgram::Start() const {
  std::shared_ptr<Run> run = Must(Create());
  run->Start();
  return run;
}

absl::StatusOr<std::shared_ptr<Run>> TestProgram::Restore(
    const std::string& state) const {
  TFSNAP_ASSIGN(std::shared_ptr<Run> run, Create());
  TFSNAP_ASSIGN(IteratorState parsed,
                IteratorState::Parse(IteratorState::FieldsOf(state)));
  TFSNAP_TRY(run->Restore(std::move(parsed), RestorePolicy::kExact));
  return run;
}

absl::StatusOr<Arrays> NextOf(Run& run) {
  Arrays element;
  bool end;
  TFSNAP_TRY(run.Next(NeverCancelled, &element, &end));
  return element;
}

absl::StatusOr<Ints> Drain(Run& run, int64_t most) {
  Ints all;
  for (; most > 0; --most) {
    TFSNAP_ASSIGN(const Arrays element, NextOf(run));
    if (element.empty()) break;
    for (const int64_t value : IntsOf(element[0])) all.push_back(value);
  }
  return all;
}

std::string StateOf(Run& run) { return Must(run.Save()).Encode(); }

}  // namespace tfsnap
