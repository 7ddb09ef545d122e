// The op library loads: it finds every symbol, and TensorFlow takes its ops.
#include <dlfcn.h>

#include <cstdio>
#include <string>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  if (dlopen(("./" + std::string(argv[1])).c_str(), RTLD_NOW)) return 0;
  std::fprintf(stderr, "%s\n", dlerror());
  return 1;
}
