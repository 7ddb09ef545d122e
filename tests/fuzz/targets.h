// The fuzz targets: one for each parser of stored or sent bytes. Checksums are
// put right before parsing, or no mutation would get past them.
#ifndef TFSNAP_TESTS_FUZZ_TARGETS_H_
#define TFSNAP_TESTS_FUZZ_TARGETS_H_

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace tfsnap {

struct FuzzTarget {
  std::string name;
  void (*run)(absl::string_view input);
  std::vector<std::string> seeds;  // Valid inputs to mutate.
  int runs = 2000;  // Of each seed in the seeded run. Slow targets have fewer.
};

std::vector<FuzzTarget> FileTargets();
std::vector<FuzzTarget> ValueTargets();
std::vector<FuzzTarget> ProgramTargets();
std::vector<FuzzTarget> ImageTargets();

inline std::vector<FuzzTarget> AllTargets() {
  std::vector<FuzzTarget> all;
  for (const auto& some :
       {FileTargets(), ValueTargets(), ProgramTargets(), ImageTargets()})
    all.insert(all.end(), some.begin(), some.end());
  return all;
}

inline void Expect(bool holds, const char* file = __builtin_FILE(),
                   int line = __builtin_LINE()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: the expectation has failed.\n", file, line);
  std::abort();
}

}  // namespace tfsnap

#endif  // TFSNAP_TESTS_FUZZ_TARGETS_H_
