// Programs, and their runs.
#include <mutex>

#include "binding/module.h"
#include "binding/program.h"
#include "core/base/host_limits.h"

namespace tfsnap {

namespace {

class BoundFunctions : public Functions {
 public:
  explicit BoundFunctions(const BoundProgram& program)
      : Functions(program.functions.size(),
                  std::max(UsableCores(), program.threads)),
        program_(program) {}

 private:
  absl::StatusOr<std::shared_ptr<Function>> Instantiate(int number, Arrays,
                                                        bool) override {
    return program_.functions[number];
  }

  const BoundProgram& program_;
};

// Any thread may call it.
class BoundRun {
 public:
  // It begins an epoch, unless it is given a state.
  BoundRun(std::shared_ptr<const BoundProgram> program,
           const std::string& state, int policy) {
    run_.emplace(InCore([&]() -> absl::StatusOr<std::shared_ptr<Run>> {
      TFSNAP_ASSIGN(auto run, CreateRun(program));
      if (state.empty()) {
        run->Start();
        return run;
      }
      TFSNAP_ASSIGN(IteratorState parsed,
                    IteratorState::Parse(IteratorState::FieldsOf(state)));
      if (parsed.part != 0) return WithinBatch();
      TFSNAP_TRY(
          run->Restore(std::move(parsed), static_cast<RestorePolicy>(policy)));
      return run;
    }));
  }

  // Its threads may be in Python, for a store.
  ~BoundRun() {
    const Unlocked unlocked;
    run_.reset();
  }

  nb::object Next() {
    Arrays element;
    bool end = false;
    InCore([&]() -> absl::Status {
      TFSNAP_TRY(CheckProcess());
      TFSNAP_ASSIGN(const auto lock, LockInSteps(mu_));
      return (*run_)->Next(NeverCancelled, &element, &end);
    });
    if (end) return nb::none();
    return AsValues(std::move(element));
  }

  std::string State() {
    return InCore([&]() -> absl::StatusOr<std::string> {
      TFSNAP_TRY(CheckProcess());
      TFSNAP_ASSIGN(const IteratorState state, (*run_)->Save());
      return state.Encode();
    });
  }

  std::vector<int64_t> Times() { return (*run_)->times().Nanoseconds(); }

 private:
  absl::Status CheckProcess() const {
    if (run_.is_here()) return absl::OkStatus();
    return FailedPrecondition(
        "This iterator was made before a fork, and its threads have stayed in "
        "the parent. Make a new iterator in the child.");
  }

  // A handler for Ctrl-C can run during a wait, and call this again.
  std::recursive_timed_mutex mu_;
  ProcessBound<std::shared_ptr<Run>> run_;
};

void SetInputs(BoundProgram& program, const nb::list& inputs) {
  for (const nb::handle input : inputs) {
    if (nb::isinstance<OpenView>(input)) {
      program.open_views.push_back(nb::cast<std::shared_ptr<OpenView>>(input));
      program.views[program.arrays.size()] =
          program.open_views.back()->source();
      program.arrays.emplace_back();
    } else {
      program.arrays.push_back(AsArray(input));
    }
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<Run>> CreateRun(
    std::shared_ptr<const BoundProgram> program) {
  auto functions = std::make_unique<BoundFunctions>(*program);
  return Run::Create(std::move(program), std::move(functions), UsableCores());
}

void DefineRuns(nb::module_& module) {
  module.def("hold_step", [](const std::string& key) {
    return nb::capsule(new std::shared_ptr<StepState>(StepState::Of(key)),
                       [](void* held) noexcept {
                         delete static_cast<std::shared_ptr<StepState>*>(held);
                       });
  });
  nb::class_<BoundProgram>(module, "Program")
      .def("__init__",
           [](BoundProgram* self, const std::vector<std::string>& slots,
              const std::vector<std::string>& keys, const nb::list& inputs,
              bool shared) {
             BoundProgram program;
             program.slots = Check(Arguments::ParseSlots(slots, keys, shared));
             program.among_hosts = shared;
             SetInputs(program, inputs);
             new (self) BoundProgram(std::move(program));
           })
      .def_rw("stages", &BoundProgram::stages)
      .def_rw("functions", &BoundProgram::functions)
      .def_rw("places", &BoundProgram::places)
      .def_rw("columns", &BoundProgram::columns)
      .def_rw("audience", &BoundProgram::audience)
      .def_rw("has_looks", &BoundProgram::has_looks)
      .def_rw("least_epoch", &BoundProgram::least_epoch)
      .def_rw("counts_after", &BoundProgram::counts_after)
      .def_rw("end_counts", &BoundProgram::end_counts)
      .def_rw("threads", &BoundProgram::threads)
      .def_rw("is_timed", &BoundProgram::is_timed)
      .def_rw("together", &BoundProgram::together)
      .def_rw("repeatable", &BoundProgram::repeatable);
  nb::class_<BoundRun>(module, "Run")
      .def(nb::init<std::shared_ptr<const BoundProgram>, const std::string&,
                    int>())
      .def("next", &BoundRun::Next)
      .def("state", &BoundRun::State)
      .def("times", &BoundRun::Times);
}

}  // namespace tfsnap
