// Has helpers compute several portions at once, and gives their messages in
// order. It has no thread: the helpers are served while the caller waits.
#ifndef TFSNAP_CORE_HELPERS_HELPER_POOL_H_
#define TFSNAP_CORE_HELPERS_HELPER_POOL_H_

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "core/helpers/helper.h"

namespace tfsnap {

class HelperPool {
 public:
  HelperPool(HelperProgram program, int width)
      : program_(std::move(program)), width_(width) {}

  bool Runs(const Array& job) const {
    return job.data == program_.job.data || job.plain() == program_.job.plain();
  }

  // Whether another portion would be worked on at once.
  bool HasRoom() const;
  void Add(int64_t portion, int64_t seed, int64_t salt);
  bool empty() const { return portions_.empty(); }
  // Forgets all the portions. Idle helpers stay.
  void Clear() { portions_.clear(); }

  // The first portion's next message, if one comes within a moment. After kEnd
  // or kFailure, the next portion is the first. A helper that dies is replaced.
  std::optional<HelperMessage> Next();
  // Whether any helper has computed since this last said so.
  bool HasWorked();

 private:
  struct Portion {
    HelperRequest request;           // For the messages that have yet to come.
    std::unique_ptr<Helper> helper;  // Null after the last.
    std::deque<HelperMessage> messages;
    int64_t bytes = 0;
    int deaths = 0;  // On `next_input`, or before any was announced.
    std::string next_input;
  };

  void Assign(Portion* portion);
  void Serve(Portion* portion);
  void Replace(Portion* portion);
  static void Fail(Portion* portion, const absl::Status& error);

  const HelperProgram program_;
  const size_t width_;
  std::deque<Portion> portions_;
  std::vector<std::unique_ptr<Helper>> idle_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_HELPERS_HELPER_POOL_H_
