// What a save can write.
#ifndef TFSNAP_BINDING_SOURCES_H_
#define TFSNAP_BINDING_SOURCES_H_

#include <memory>

#include "binding/program.h"
#include "core/helpers/portion_reader.h"
#include "core/write/element_encoder.h"

namespace tfsnap {

// The elements that come from a range of a source's inputs. Not thread-safe.
class SourceReader {
 public:
  virtual ~SourceReader() = default;

  // After an error of one input, it goes on with the next.
  virtual absl::Status Next(IsCancelled is_cancelled, EncodedElement* element,
                            bool* end) = 0;
};

// Thread-safe.
class Source {
 public:
  virtual ~Source() = default;

  // `end` may lie past the last input. `notes` is null outside a save, and must
  // outlive the result, as must this.
  virtual absl::StatusOr<std::unique_ptr<SourceReader>> Open(
      int64_t begin, int64_t end, PartNotes* notes) const = 0;
  // Whether its elements say which input of a Python function they are from.
  virtual bool has_helpers() const { return false; }
};

// Its inputs are portions, which helpers compute.
std::shared_ptr<Source> PortionSource(PortionReader::Options options,
                                      int64_t portions);
// Its inputs are the rows of some columns, as RowsInMemory takes those.
std::shared_ptr<Source> MemorySource(std::vector<Arrays> columns, int64_t rows);
// Its inputs are a program's elements. Unless a view does all the choosing,
// they can be read only all at once.
std::shared_ptr<Source> ProgramSource(
    std::shared_ptr<const BoundProgram> program);

}  // namespace tfsnap

#endif  // TFSNAP_BINDING_SOURCES_H_
