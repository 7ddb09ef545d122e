// How a group of rows becomes a batch.
#ifndef TFSNAP_CORE_STREAM_COLLATION_H_
#define TFSNAP_CORE_STREAM_COLLATION_H_

#include <memory>
#include <vector>

#include "core/stream/arguments.h"

namespace tfsnap {

// The origin of a batch's ref.
struct RowGroup {
  static Ref Of(std::vector<Ref> rows, int64_t width = -1) {
    int64_t examples = 0;
    for (const Ref& row : rows) examples += row.examples;
    return {std::make_shared<RowGroup>(RowGroup{std::move(rows), width}), 0,
            examples};
  }

  std::vector<Ref> rows;
  int64_t width =
      -1;  // What open dimensions are padded to; -1 for the longest.
  // If the rows are a host's share, the whole batch, which decides the longest.
  std::shared_ptr<const RowGroup> whole = {};
};

// Makes one column of a batch. Its words are one of these:
//
//   stack
//   pad DIMENSIONS VALUE      a dimension of -1 is open; VALUE is a tensor
//   ragged RANK INT32         RANK is the ragged rank of a row, from 0
class ColumnCollation {
 public:
  virtual ~ColumnCollation() = default;

  // Whether a share depends on the shapes of the other hosts' rows.
  virtual bool NeedsWhole() const { return false; }
  // `whole` is `rows`, unless NeedsWhole().
  virtual absl::StatusOr<Array> Collate(int column, Values& rows, Values& whole,
                                        int64_t width) const = 0;
};

std::unique_ptr<ColumnCollation> ParsePadding(Arguments& arguments);
std::unique_ptr<ColumnCollation> ParseRaggedStacking(Arguments& arguments);

// The part of a stage that gives batches. Its words are a ColumnCollation for
// each column of `input`.
class Collation {
 public:
  Collation(Arguments& arguments, Stage& input);

  absl::StatusOr<Table> Compute(Refs batches, const Request& request) const;
  void SaveRef(const Ref& batch, BookmarkWriter* out) const;
  Ref RestoreRef(BookmarkReader* in) const;

 private:
  absl::StatusOr<Arrays> Collate(const RowGroup& group,
                                 const Request& request) const;

  Stage& input_;
  std::vector<std::unique_ptr<ColumnCollation>> columns_;
  bool only_stacks_ = true;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_COLLATION_H_
