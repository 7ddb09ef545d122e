// Builds views and programs from their words, and runs them.
#ifndef TFSNAP_CORE_TESTING_PROGRAMS_H_
#define TFSNAP_CORE_TESTING_PROGRAMS_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/stream/run.h"
#include "core/stream/view_source.h"
#include "core/testing/arrays.h"

namespace tfsnap {

using Lines = std::vector<std::string>;

// The step that reads the ids of the first snapshot of NumberedRows.
inline constexpr char kIds[] = "source 0 1 2 0";

ColumnSpec Int64Column(Dims dims = {});

// It waits for saves that have not begun.
ViewSource SourceOf(const std::vector<std::string>& roots, Lines steps,
                    std::vector<ColumnSpec> columns = {Int64Column()});

// A function from the first column of an element to one int64.
using Body = std::function<absl::StatusOr<int64_t>(int64_t)>;

// The words of function 0 for elements of one column, on up to four threads.
inline constexpr char kFunction[] = "-1 0 4 0 0 1 0 1 -1 0";

// Array 0 is the view, array 1 is an empty batch, and array 2 is the scalar -1.
// Slot 0 counts the view's passes, and slot 1 has the seeds of a shuffle. Three
// threads work ahead.
struct TestProgram : Program {
  TestProgram(ViewSource source, Lines words, size_t outputs = 1);

  absl::StatusOr<std::shared_ptr<Run>> Create() const;
  // A run from the beginning, or from the text of a state.
  std::shared_ptr<Run> Start() const;
  absl::StatusOr<std::shared_ptr<Run>> Restore(const std::string& state) const;

  Body function = [](int64_t id) { return id; };
};

// The next element, which has no arrays at the end.
absl::StatusOr<Arrays> NextOf(Run& run);
// The first column of the next `most` elements, end to end.
absl::StatusOr<Ints> Drain(Run& run, int64_t most = kEndless);
std::string StateOf(Run& run);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_TESTING_PROGRAMS_H_
