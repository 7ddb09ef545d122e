// The dataset that `interleave` makes of one of its input's elements, which is
// the *outer* element. A *position* says where in it an element begins.
#ifndef TFSNAP_CORE_STREAM_INNER_DATASET_H_
#define TFSNAP_CORE_STREAM_INNER_DATASET_H_

#include <condition_variable>
#include <deque>
#include <mutex>

#include "core/base/threads.h"
#include "core/format/record_stream.h"
#include "core/stream/stage.h"

namespace tfsnap {

// Consecutive elements of an inner dataset. It is the origin of their refs.
struct InnerBlock {
  std::shared_ptr<const Ref> outer;
  // Of each element, and then of what follows them.
  std::vector<int64_t> positions;
  size_t size() const { return positions.size() - 1; }

  // The values are in one of these.
  std::vector<Arrays> elements;
  Records records;
  std::shared_ptr<const std::string> file;  // That has the records.
};

// Goes forward through an inner dataset, on any one thread at a time.
class InnerReader {
 public:
  // Stands for a position after all the elements.
  static constexpr int64_t kEnded = int64_t{1} << 61;

  virtual ~InnerReader() = default;
  virtual int64_t position() const = 0;
  virtual absl::Status SkipTo(int64_t position) = 0;
  // Adds elements and their ends to a block: one, or with `many` as many as are
  // worth a block, or none at the end. An error takes the place of an element,
  // and comes with no others. If it may pass, the reader is not used again.
  virtual absl::Status Read(bool many, InnerBlock* block) = 0;
};

// One kind of inner datasets. Thread-safe.
class InnerKind {
 public:
  virtual ~InnerKind() = default;
  virtual int columns() const = 0;
  // `input` has given the outer element.
  virtual absl::StatusOr<std::unique_ptr<InnerReader>> Open(
      Stage& input, const Ref& outer) = 0;
  // For refs whose origins are its readers' blocks.
  virtual absl::StatusOr<Table> ValuesOf(Refs refs, const Request& request) = 0;
};

// An inner dataset that is opened at its first read, and that other threads can
// read ahead. Thread-safe.
class InnerDataset : public std::enable_shared_from_this<InnerDataset> {
 public:
  // What one read has come to: a block, an error, or neither at the end.
  struct Piece {
    std::shared_ptr<InnerBlock> block;
    absl::Status error;
    int64_t end = 0;  // The position after it.
    bool was_opened = true;
  };

  InnerDataset(InnerKind* kind, Stage* input, std::shared_ptr<const Ref> outer,
               int64_t position)
      : kind_(*kind),
        input_(*input),
        outer_(std::move(outer)),
        position_(position) {}

  const std::shared_ptr<const Ref>& outer() const { return outer_; }

  Piece Take();
  // Has a few pieces read on the pool, until `is_stopped`.
  void ReadAhead(ThreadPool& pool, const std::atomic<bool>& is_stopped);

  // For a restore, before any other call, and in the order of the positions.
  absl::Status ReadAt(int64_t position, InnerBlock* block);

 private:
  absl::Status MoveTo(int64_t position);
  Piece Read();
  bool WantsMore() const;  // Needs mu_.

  InnerKind& kind_;
  Stage& input_;
  const std::shared_ptr<const Ref> outer_;

  // Only for the thread that is reading.
  std::unique_ptr<InnerReader> reader_;
  int64_t position_;

  std::mutex mu_;  // Guards all below.
  std::condition_variable changed_;
  std::deque<Piece> ready_;
  bool is_reading_ = false, is_scheduled_ = false;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_INNER_DATASET_H_
