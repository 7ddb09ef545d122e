// The host of the tests and the fuzzer. With core/standalone it defines all of
// host.h: its store is in memory, and its Ctrl-C is a call.
#ifndef TFSNAP_CORE_TESTING_TEST_HOST_H_
#define TFSNAP_CORE_TESTING_TEST_HOST_H_

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace tfsnap {

enum class Medium { kDisk, kStore };

// A new, empty folder, which is deleted with this object.
class ScratchFolder {
 public:
  explicit ScratchFolder(Medium medium = Medium::kDisk);
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const {
    return path_ + "/" + name;
  }

 private:
  std::string path_;
};

// These work on the disk and in the store. A file appears whole, and with the
// folders above it.
void PutFile(const std::string& path, absl::string_view bytes);
void DeleteFile(const std::string& path);
void MoveFile(const std::string& from, const std::string& to);
void FlipByte(const std::string& path, size_t at);

// How many reads the store has answered for the paths that contain `part`.
int StoreReads(absl::string_view part);

// While it lives, the store fails each read of a path that contains `part`.
class Outage {
 public:
  explicit Outage(std::string part);
  ~Outage();
};

// Ends the next wait of this thread that listens for it.
void PressCtrlC();

}  // namespace tfsnap

#endif  // TFSNAP_CORE_TESTING_TEST_HOST_H_
