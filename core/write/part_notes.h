// What the steps of a pipeline tell the PartRunner that runs them.
#ifndef TFSNAP_CORE_WRITE_PART_NOTES_H_
#define TFSNAP_CORE_WRITE_PART_NOTES_H_

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/write/attempt.h"

namespace tfsnap {

// Thread-safe, but for the fields, which are set before any step runs.
class PartNotes {
 public:
  virtual ~PartNotes() = default;

  // Whether any host would get this error from the same input.
  virtual bool IsInputsFault(const absl::Status& error) const;
  // The error, with the input last taken and the remedy.
  absl::Status Explain(const absl::Status& error) const;

  // `attempt` may be null. So it is while the source is on its way to a part.
  void Begin(Attempt* attempt);

  // The input that is being worked on is `name`, and then any `number`.
  void Took(std::shared_ptr<const std::string> name, int64_t number);
  void TookFile(absl::string_view name);
  // Empty if none is known.
  std::string Input() const;
  int64_t input_number() const;

  // Returns OK if the input that has raised `error` may be left out.
  absl::Status Skip(const absl::Status& error, int64_t position);
  // Fails the part, even if a later step ignores errors.
  void Fail(const absl::Status& error);
  absl::Status failure() const;
  // The part is getting on, though it has no element to show.
  void NoteWork();

  bool is_cut = false, is_sample = false;
  int64_t max_errors = 0;
  int64_t salt = 0;  // Changes what Python's seeded generators draw.
  // The pools of helpers that no iterator is using, kept from part to part.
  std::mutex helpers_mu;
  std::vector<std::shared_ptr<void>> helpers;  // Guarded by helpers_mu.

 private:
  mutable std::mutex mu_;
  Attempt* attempt_ = nullptr;
  std::shared_ptr<const std::string> name_;
  std::optional<std::string> file_;  // In place of name_.
  int64_t number_ = -1, skipped_ = 0;
  absl::Status failure_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_WRITE_PART_NOTES_H_
