// The state of an iterator: one line of text, "tfsnap-state;key=value;...;".
// python/npsnap/_plan/state.py turns the same text into a dict and back.
#ifndef TFSNAP_CORE_FORMAT_ITERATOR_STATE_H_
#define TFSNAP_CORE_FORMAT_ITERATOR_STATE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/base/status.h"
#include "core/format/view_changes.h"

namespace tfsnap {

// The passes and the seeds of one step in one iterator.
struct StepPasses {
  int64_t first = 0;  // The number of the pass that the iterator began with.
  int64_t next = 0;   // One more than that of the last pass that has begun.
  std::vector<int64_t> seeds = {};
};

struct IteratorState {
  static constexpr int64_t kVersion = 3;
  using Fields = std::map<absl::string_view, absl::string_view>;

  // Which data, in which order.
  std::string view;       // The steps that choose elements, joined by commas.
  int64_t snapshots = 0;  // How many of them `identity` covers.
  std::string identity;
  std::string lists;  // If there are several, the identity of each.
  // For each list of several snapshots, those that are finished.
  std::vector<ListMembers> members;
  std::string files;  // The identity of the files that are read with no index.
  ViewChanges changes;
  std::vector<std::optional<StepPasses>> passes;  // For each step in `view`.
  std::vector<std::optional<StepPasses>> draws;   // For each random function.
  // The share that it was taken from, if rows of that may be in stock's
  // buffers, which the same checkpoint then holds.
  std::string hosts;

  // How far it has come.
  int64_t epoch = 0;                   // The highest of the first passes.
  int64_t examples = 0, elements = 0;  // Over all hosts.
  int64_t part = 0;                    // The pieces that are out of the next.
  bool ended = false;  // Whether the loop has been told of the end.

  // The state was taken at example `at`. `last` is a hash of the last row
  // before that, or of all since the bookmark, or 0. Users may change
  // `examples`.
  int64_t at = 0, last = 0;
  // A mixture's schedule starts at example `origin` with its datasets at
  // `starts`, and by `at` they have reached `taken`.
  int64_t origin = 0;
  std::vector<int64_t> starts, taken;
  std::string bookmark;  // See core/stream/stream.h.

  std::string Encode() const;
  static Fields FieldsOf(absl::string_view text);
  static absl::StatusOr<IteratorState> Parse(Fields fields);
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_FORMAT_ITERATOR_STATE_H_
