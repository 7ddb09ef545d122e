// A Python process that runs a user's function on portions of its inputs.
// python/npsnap/_sources/helper.py is its program, and wire.py has the
// messages.
#ifndef TFSNAP_CORE_HELPERS_HELPER_H_
#define TFSNAP_CORE_HELPERS_HELPER_H_

#include <poll.h>
#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "core/base/array.h"
#include "core/base/work_meter.h"

namespace tfsnap {

// A place in a portion: the calls of the function that are done, and the
// elements that are out of the next one.
struct PortionCursor {
  int64_t calls = 0, elements = 0;
};

struct HelperRequest {
  int64_t portion, seed, salt;
  PortionCursor from;
  int64_t announces;  // Whether to name each input before the function gets it.
};

struct HelperMessage {
  enum Kind : int64_t { kRows, kBadInput, kFailure, kEnd, kNextInput };
  struct Head {
    Kind kind;
    int64_t size;
    PortionCursor after = {};
  } head;
  std::unique_ptr<char[]> bytes;

  absl::string_view body() const { return {bytes.get(), size_t(head.size)}; }
};

// What helpers are started with.
struct HelperProgram {
  std::vector<std::string> command;
  Array job;  // The bytes of the pickled function and inputs.
};

// No method blocks. The process and its own children end with this object, or
// with our process, however that ends.
class Helper {
 public:
  static absl::StatusOr<std::unique_ptr<Helper>> Start(
      const HelperProgram& program);
  ~Helper();

  // It must have answered the request before.
  void Ask(std::string request);
  // Sends and receives what it can. Returns a message once one is whole.
  std::optional<HelperMessage> Exchange();
  // When Exchange should be called again.
  pollfd Awaited() const;

  bool has_spoken() const { return has_spoken_; }
  bool is_lost() const { return is_lost_; }
  // Has it print where it is, on standard error.
  void PrintStack();
  // Ends the process, and says how it has ended.
  std::string End();
  // Whether it has computed since this last said so.
  bool HasWorked();

 private:
  explicit Helper(Array job);
  void Send();
  bool Receive(void* target, size_t size);

  const pid_t parent_;
  pid_t pid_ = 0;
  int channel_ = -1, lifeline_ = -1;
  bool has_spoken_ = false, is_lost_ = false;
  std::optional<WorkMeter> meter_;

  const Array job_;
  const int64_t job_size_;
  std::string request_;
  std::vector<absl::string_view> unsent_;

  HelperMessage coming_;
  size_t received_ = 0;  // Of its head, or once it has `bytes`, of those.
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_HELPERS_HELPER_H_
