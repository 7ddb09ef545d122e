// The functions that a plan needs for ragged and sparse columns, for a host
// that has none of its own.
#ifndef TFSNAP_CORE_STANDALONE_RESHAPING_H_
#define TFSNAP_CORE_STANDALONE_RESHAPING_H_

#include <string>

#include "core/base/function.h"

namespace tfsnap {

// It has a letter for each column, which says what becomes of that:
//
//   d   the row of a ragged array becomes a dense one
//   r   a ragged batch becomes a vector of its rows
//   s   a sparse batch becomes a matrix with the three parts of each row
//   -   the caller passes it on
class Reshaping : public Function {
 public:
  explicit Reshaping(std::string letters)
      : Function(letters.size(), letters.size()),
        letters_(std::move(letters)) {}

  void Run(absl::Span<Call> calls) override;
  int64_t most_calls() const override { return 256; }

 private:
  const std::string letters_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STANDALONE_RESHAPING_H_
