// What libFuzzer calls. TFSNAP_FUZZ_TARGET names the target.
#include <cstdint>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto run = [] {
    const char* const name = std::getenv("TFSNAP_FUZZ_TARGET");
    for (const tfsnap::FuzzTarget& target : tfsnap::AllTargets()) {
      if (name && target.name == name) return target.run;
    }
    std::fputs("Set TFSNAP_FUZZ_TARGET to the name of a target.\n", stderr);
    std::exit(EXIT_FAILURE);
  }();
  run({reinterpret_cast<const char*>(data), size});
  return 0;
}
