#include "kernels/write/save_notes.h"

#include <filesystem>

#include "absl/strings/match.h"

namespace tfsnap {

namespace {

constexpr char kNotes[] = "part_notes";

// A folder that is empty or gone may be a mount that this host has lost.
bool MissesOneFile(std::string_view message) {
  const size_t end = message.find("; No such file or directory");
  if (end == message.npos) return absl::StrContains(message, "NoSuchKey");
  std::string_view path = message.substr(0, end);
  // TensorFlow puts the names of the function and of the iterator before it.
  for (const char* mark : {"}} ", ": "}) {
    const size_t before = path.rfind(mark);
    if (before != path.npos) path.remove_prefix(before + std::strlen(mark));
  }
  std::error_code error;
  const auto folder = std::filesystem::absolute(path, error).parent_path();
  return !std::filesystem::is_empty(folder, error) && !error;
}

// TensorFlow gives most exceptions from a py_function one code.
bool IsPythonErrorOfData(std::string_view message) {
  const auto has = [&](const char* text) {
    return absl::StrContains(message, text);
  };
  return has("Traceback (most recent call last)") &&
         absl::c_none_of(
             std::array{"[Errno", "Connection", "Timeout", "timed out", "HTTP",
                        "MemoryError", "ImportError", "ModuleNotFoundError"},
             has);
}

}  // namespace

bool SaveNotes::IsInputsFault(const absl::Status& error) const {
  if (absl::IsNotFound(error)) return MissesOneFile(error.message());
  if (absl::IsUnknown(error)) return IsPythonErrorOfData(error.message());
  return PartNotes::IsInputsFault(error);
}

SaveNotes* SaveNotes::CreateIn(tensorflow::ResourceMgr* resources) {
  auto* notes = new SaveNotes;
  resources->Create(kSaveContainer, kNotes, notes).IgnoreError();
  return notes;
}

SaveNotes* SaveNotes::Of(IteratorContext* ctx) {
  SaveNotes* notes = nullptr;
  if (!IsInSave(ctx) ||
      !ctx->resource_mgr()->Lookup(kSaveContainer, kNotes, &notes).ok()) {
    return nullptr;
  }
  notes->Unref();
  return notes;
}

}  // namespace tfsnap
