#include "core/write/part_notes.h"

#include <cstring>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"

namespace tfsnap {
bool PartNotes::IsInputsFault(const absl::Status& error) const {
  return absl::IsInvalidArgument(error) || absl::IsOutOfRange(error) ||
         absl::IsDataLoss(error);
}

absl::Status PartNotes::Explain(const absl::Status& error) const {
  if (error.ok()) return error;
  std::string message(error.message());
  if (const std::string input = Input(); !absl::StartsWith(message, input)) {
    absl::StrAppend(&message, "\nThe input last taken was ", input, ".");
  }
  if (IsInputsFault(error)) {
    const int64_t most = max_errors;
    absl::StrAppend(&message,
                    most ? absl::StrCat("\nMore inputs than max_errors=", most,
                                        " have raised an error. Raise that")
                         : "\nPass max_errors",
                    " to have such inputs left out.");
  }
  return absl::Status(error.code(), message);
}

void PartNotes::Begin(Attempt* attempt) {
  std::lock_guard lock(mu_);
  attempt_ = attempt;
  skipped_ = 0;
}

void PartNotes::Took(std::shared_ptr<const std::string> name, int64_t number) {
  std::lock_guard lock(mu_);
  name_ = std::move(name);
  number_ = number;
  file_.reset();
  if (attempt_) attempt_->NoteWork();  // Even if a filter drops the input.
}

void PartNotes::TookFile(absl::string_view name) {
  std::lock_guard lock(mu_);
  name_.reset();
  number_ = -1;
  file_ = std::string(name.substr(0, 1024));
  if (attempt_) attempt_->NoteWork();
}

std::string PartNotes::Input() const {
  std::lock_guard lock(mu_);
  if (file_) {
    return absl::StrCat("\"", absl::Utf8SafeCEscape(*file_), "\"");
  }
  if (!name_) return "";
  return number_ < 0 ? *name_ : absl::StrCat(*name_, number_);
}

int64_t PartNotes::input_number() const {
  std::lock_guard lock(mu_);
  return number_;
}

absl::Status PartNotes::Skip(const absl::Status& error, int64_t position) {
  std::string input = Input();
  if (input.empty()) input = absl::StrCat("element ", position);
  std::lock_guard lock(mu_);
  if (!failure_.ok() || !IsInputsFault(error) || skipped_ >= max_errors) {
    return error;
  }
  ++skipped_;
  if (attempt_) attempt_->Skipped(input, error.message());
  return absl::OkStatus();
}

void PartNotes::Fail(const absl::Status& error) {
  std::lock_guard lock(mu_);
  failure_.Update(error);
}

absl::Status PartNotes::failure() const {
  std::lock_guard lock(mu_);
  return failure_;
}

void PartNotes::NoteWork() {
  std::lock_guard lock(mu_);
  if (attempt_) attempt_->NoteWork();
}

}  // namespace tfsnap
