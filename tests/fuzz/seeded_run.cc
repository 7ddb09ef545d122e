// A short, repeatable run of the fuzz targets that needs no libFuzzer. With a
// folder as its argument, it writes a corpus for each target there instead.
#include <random>

#include "absl/strings/str_cat.h"
#include "core/testing/test_host.h"
#include "tests/fuzz/targets.h"

namespace {

std::vector<char> Mutated(const std::string& seed, int edits,
                          std::mt19937& random) {
  std::vector<char> input(seed.begin(), seed.end());
  for (; edits > 0 && !input.empty(); --edits) {
    const auto at = input.begin() + random() % input.size();
    switch (random() % 6) {
      case 0:
        input.erase(at, input.end());
        break;
      case 1:
        input.insert(at, random() % 10, '\xff');
        break;
      case 2:  // This and the next keep a number in a text a number.
        *at += random() % 2 ? 1 : -1;
        break;
      case 3:
        input.insert(at, random() % 19, '9');
        break;
      default:
        *at = random();
    }
  }
  input.shrink_to_fit();  // So that a sanitizer sees a read past the end.
  return input;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<tfsnap::FuzzTarget> targets = tfsnap::AllTargets();
  int inputs = 0;
  for (const tfsnap::FuzzTarget& target : targets) {
    std::printf("%s\n", target.name.c_str());
    std::fflush(stdout);
    std::mt19937 random(1);
    for (const std::string& seed : target.seeds) {
      if (argc > 1) {
        tfsnap::PutFile(
            absl::StrCat(argv[1], "/", target.name, "/seed", inputs++), seed);
        continue;
      }
      for (int run = 0; run < target.runs; ++run, ++inputs) {
        const std::vector<char> input =
            Mutated(seed, run ? 1 + run % 3 : 0, random);
        target.run({input.data(), input.size()});
      }
    }
  }
  if (argc == 1)
    std::printf("%zu targets have taken %d inputs.\n", targets.size(), inputs);
}
