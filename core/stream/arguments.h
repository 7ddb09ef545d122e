// How a stage is made from its string, which is a name and then words. Each
// stage's file says what its words are. The strings are in postfix order, so a
// stage's input is the one before it. They are part of saved graphs.
#ifndef TFSNAP_CORE_STREAM_ARGUMENTS_H_
#define TFSNAP_CORE_STREAM_ARGUMENTS_H_

#include <memory>
#include <string>
#include <vector>

#include "core/stream/stage.h"

namespace tfsnap {

// Hands out a stage's words in order. A word that is missing or out of range
// gives a harmless value, and the stream is then refused as a whole.
class Arguments {
 public:
  // The last stage, which has all the others under it. `source` is the first
  // one's input, if that needs one.
  static absl::StatusOr<std::unique_ptr<Stage>> Parse(
      StreamContext* context, std::unique_ptr<Stage> source = nullptr);
  // The slots that passes.h describes, with the seeds of a `shared` pipeline.
  static absl::StatusOr<std::vector<SlotSpec>> ParseSlots(
      const std::vector<std::string>& slots,
      const std::vector<std::string>& keys, bool shared);

  StreamContext* context() const { return context_; }
  std::unique_ptr<Stage> Input();

  std::string Word();
  int64_t Int(int64_t least = std::numeric_limits<int64_t>::min(),
              int64_t most = std::numeric_limits<int64_t>::max());
  bool Flag() { return Int(0, 1); }
  // For a stage whose last words are optional.
  bool HasMore() const { return next_ < words_.size(); }
  // A length, and that many integers.
  std::vector<int64_t> Ints(int64_t least,
                            int64_t most = std::numeric_limits<int64_t>::max());
  // The number of a slot, or if that is `optional`, perhaps -1.
  int Slot(bool optional = false);
  // A view by the number of its tensor, or null.
  const ViewSource* ViewInput();
  // One of the op's tensors, by its number, or a list of them.
  Array ArrayInput();
  Arrays ArrayInputs();

  bool Check(bool condition) { return ok_ &= condition; }
  bool ok() const { return ok_; }  // So far.

 private:
  explicit Arguments(StreamContext* context) : context_(context) {}
  void Read(const std::string& line);

  StreamContext* const context_;
  std::vector<std::unique_ptr<Stage>> stack_;
  std::vector<std::string> words_;
  size_t next_ = 0;
  bool ok_ = true;
};

using MakeStage = std::unique_ptr<Stage> (*)(Arguments&);
bool RegisterStage(const std::string& name, MakeStage make);

// Enters a class with a constructor from Arguments& in the table of stages.
#define TFSNAP_STAGE(name, Class)                                      \
  const bool k##Class##IsRegistered =                                  \
      RegisterStage(name, [](Arguments& a) -> std::unique_ptr<Stage> { \
        return std::make_unique<Class>(a);                             \
      })

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_ARGUMENTS_H_
