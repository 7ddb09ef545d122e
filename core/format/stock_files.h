// The small files that stock writes beside its data, as far as a reader needs
// them.
#ifndef TFSNAP_CORE_FORMAT_STOCK_FILES_H_
#define TFSNAP_CORE_FORMAT_STOCK_FILES_H_

#include <optional>
#include <string>

#include "core/base/status.h"

namespace tfsnap {

// The keys and tuples in a `dataset_spec.pb`, as text. Nothing if it is
// malformed.
std::optional<std::string> OutlineOfSpec(absl::string_view spec);

// The `snapshot.metadata` of a `Dataset.save`.
struct SavedMetadata {
  static std::optional<SavedMetadata> Parse(absl::string_view file);

  std::string run_id;
  int64_t version = 0, elements = 0;
  int components = 0;
  bool is_finalized = false;
};

// The error in an `ERROR` file, which is never OK. If the file does not parse,
// all of it is the message.
absl::Status ParseSaveError(absl::string_view file);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_STOCK_FILES_H_
