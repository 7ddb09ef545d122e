// The functions that a program can call.
#include "binding/module.h"
#include "core/helpers/helper_function.h"
#include "core/standalone/reshaping.h"

namespace tfsnap {

void DefineFunctions(nb::module_& module) {
  nb::class_<Function>(module, "Function");
  nb::class_<HelperTeam>(module, "HelperTeam")
      .def("__init__",
           [](HelperTeam* self, const std::vector<nb::bytes>& command,
              const nb::bytes& job, int most) {
             new (self) HelperTeam(AsHelperProgram(command, job), most);
           });
  module.def(
      "in_helpers",
      [](std::shared_ptr<HelperTeam> team, int arguments,
         const NamedLayout& layout, const nb::bytes& setting,
         double timeout) -> std::shared_ptr<Function> {
        return std::make_shared<HelperFunction>(
            std::move(team),
            HelperFunction::Options{arguments, AsLayout(layout),
                                    AsString(setting), absl::Seconds(timeout)});
      });
  module.def("reshaping", [](std::string letters) -> std::shared_ptr<Function> {
    return std::make_shared<Reshaping>(std::move(letters));
  });
}

}  // namespace tfsnap
