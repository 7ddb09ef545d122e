// Computes the elements of a stream ahead of their consumer.
#ifndef TFSNAP_KERNELS_STREAM_STREAM_READER_H_
#define TFSNAP_KERNELS_STREAM_STREAM_READER_H_

#include <atomic>
#include <memory>
#include <vector>

#include "kernels/read/read_ahead.h"
#include "kernels/stream/sharing.h"
#include "kernels/stream/stream.h"

namespace tfsnap {

// One consumer calls the methods, one at a time.
class StreamReader : private ReadAhead {
 public:
  // `context` is the stream's, and must outlive this.
  StreamReader(std::unique_ptr<Stream> stream, StreamContext* context,
               Sharing sharing, ReadAhead::Options options)
      : ReadAhead(options),
        stream_(std::move(stream)),
        context_(*context),
        sharing_(std::move(sharing)) {}
  ~StreamReader() override { Stop(); }
  using ReadAhead::Options;

  absl::Status Next(tensorflow::CancellationManager* cancellation,
                    std::vector<Tensor>* out, bool* end);

  // Lets `move` start or restore the stream, before the first Next.
  absl::Status Begin(const std::function<absl::Status(Stream&)>& move);
  // Fills in what the consumer has reached, but for the epochs.
  absl::Status Save(ViewState* state);
  Position position() const { return place_.position; }

 private:
  struct Result {
    Sharing::Share share;
    Place after;
    absl::Status status;
    std::vector<Tensor> tensors;

    bool has_element() const { return share.whole || share.ref.origin; }
  };
  struct Results : Group {
    std::vector<Result> each;
  };

  std::shared_ptr<Group> Plan(size_t most, bool awaited) override;
  void Compute(Group* group) override;
  absl::Status Await(tensorflow::CancellationManager* cancellation,
                     bool* at_end) override;
  bool ReadsWait() override;
  bool Remote() override {
    return false;
  }  // The first stages read ahead themselves.

  bool ComputeTogether(std::vector<Result>& results);
  void ComputeOne(Result& result);

  const std::unique_ptr<Stream> stream_;  // Guarded by plan_mu_.
  StreamContext& context_;
  const Sharing sharing_;
  bool at_end_ = false, failing_ = false;  // Guarded by plan_mu_.
  // Of a recent element. They decide how many make a group.
  std::atomic<int64_t> element_nanoseconds_{1}, element_bytes_{1};

  // The consumer's own.
  std::shared_ptr<Results> current_;
  size_t next_result_ = 0;
  bool has_raised_ = false, described_ = false;
  Place place_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_STREAM_STREAM_READER_H_
