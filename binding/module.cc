#include "binding/module.h"

#include "core/base/host_limits.h"
#include "core/format/crc32c.h"

namespace tfsnap {

SentRows::Layout AsLayout(const NamedLayout& named) {
  SentRows::Layout layout;
  for (const auto& [name, rank, levels] : named)
    layout.push_back({AsDType(name), rank, levels});
  return layout;
}

HelperProgram AsHelperProgram(const std::vector<nb::bytes>& command,
                              const nb::bytes& job) {
  HelperProgram program;
  for (const nb::bytes& word : command)
    program.command.push_back(AsString(word));
  program.job =
      Check(NewArray(DType::kUint8, {static_cast<int64_t>(job.size())}));
  CopyValues(DType::kUint8, job.c_str(), program.job.data, job.size());
  return program;
}

}  // namespace tfsnap

NB_MODULE(_core, module) {
  using namespace tfsnap;  // NOLINT
  // A dataset that lives until the interpreter exits is no leak.
  nb::set_leak_warnings(false);
  ImportNumPy();
  module.def("usable_cores", UsableCores);
  module.def("dtype_name", [](int number) {
    const auto dtype = static_cast<DType>(number);
    if (DTypeNamed(NameOf(dtype)) != dtype)
      throw nb::value_error("it has an unknown type");
    return std::string(NameOf(dtype));
  });
  module.def("dtype_number", [](const std::string& name) {
    return static_cast<int>(AsDType(name));
  });
  module.def("checksum", [](nb::handle plain) {
    const Array array = ViewOf(plain);
    if (!IsPlain(array.dtype)) throw nb::type_error("Expected plain values.");
    const Unlocked unlocked;
    return Crc32c(array.plain());
  });
  module.def("raise_after_call", RaiseAfterCall);
  module.def("decode_element", [](const nb::bytes& records) {
    return DecodeElement({records.c_str(), records.size()});
  });
  DefineViews(module);
  DefineFunctions(module);
  DefineRuns(module);
  DefineWriters(module);
}
