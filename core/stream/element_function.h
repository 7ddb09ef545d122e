// A user's function of one element, applied to a table of them: in one call if
// it has a batched form, and otherwise element by element.
#ifndef TFSNAP_CORE_STREAM_ELEMENT_FUNCTION_H_
#define TFSNAP_CORE_STREAM_ELEMENT_FUNCTION_H_

#include <atomic>
#include <optional>
#include <vector>

#include "core/base/work_sharing.h"
#include "core/stream/arguments.h"
#include "core/stream/functions.h"

namespace tfsnap {

// Its words, where a FUNCTION is a number and a list of captured tensors:
//
//   SLOT DRAWS      for a random function, its slot and a pair for each seed
//                   that it takes after the columns: which of the slot's seeds
//                   that comes from, and a salt. Otherwise -1 and none
//   THREADS         the most calls at once; 0 for as many as there are cores
//   FUNCTION        takes all the columns of one element
//   COLUMNS         those that it uses; the others are not decoded
//   SOURCES         for each result, the column that it merely passes on, or -1
//   FORMS           how many batched forms it has, and for each three more:
//   FUNCTION COLUMNS COLUMNS
//
// The first form that succeeds counts. It takes the number of elements, the
// stacked values of the first COLUMNS, the shapes of the second, and the
// stacked seeds. A column that is in both lists may be uneven, as
// Values::EndToEnd gives it.
//
// A form gives the results that have no source. It may then give one more array
// for each. If that is a matrix, it has the rows' shapes, and the result is
// uneven or is one sparse batch.
class ElementFunction {
 public:
  ElementFunction(Arguments& arguments, int input_columns);

  int results() const { return sources_.size(); }
  // How many elements it takes to keep the threads busy.
  int threads() const { return threads_; }

  // Computes the elements of `input` that it needs, and applies the function.
  // With `errors`, an element's error goes there, and its cells stay empty.
  absl::StatusOr<Table> Apply(Stage& input, Refs refs, const Request& request,
                              std::vector<absl::Status>* errors = nullptr);

 private:
  struct Form {
    std::shared_ptr<Function> function;
    std::vector<int64_t> valued, measured;
  };

  std::shared_ptr<Function> ParseFunction(Arguments& arguments,
                                          bool side_by_side);
  absl::Status CallBatched(const Form& form, const Stage& input, Refs refs,
                           const Table& in, Table* out) const;
  // The seed for one of `draws_`.
  std::array<int64_t, 2> SeedFor(size_t draw, const Key& key) const;
  // For element `i` of a table.
  Arrays ArgumentsOf(const Table& in, int64_t i, const Key& key) const;
  absl::Status WithPlace(const absl::Status& status, const Stage& input,
                         const Ref& ref) const;
  absl::Status CallEach(const Stage& input, Refs refs, const Table& in,
                        Table* out, std::vector<absl::Status>* errors);

  Functions& functions_;
  const Passes& passes_;
  const int input_columns_, slot_;
  const std::vector<int64_t> draws_;
  int threads_ = 1;
  std::string place_;  // As Program::places has it.
  std::shared_ptr<Function> single_;
  std::vector<Form> forms_;
  std::vector<int64_t> used_, sources_;
  WorkSharing sharing_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_ELEMENT_FUNCTION_H_
