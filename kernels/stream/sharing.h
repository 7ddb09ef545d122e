// Divides each of a stream's batches among the hosts, into consecutive rows.
#ifndef TFSNAP_KERNELS_STREAM_SHARING_H_
#define TFSNAP_KERNELS_STREAM_SHARING_H_

#include <memory>
#include <vector>

#include "kernels/stream/divided_element.h"

namespace tfsnap {

struct Sharing {
  // An element of the output that is still to be computed.
  struct Share {
    Ref ref;  // If it is computed by itself.
    std::shared_ptr<DividedElement>
        whole;  // If it is cut from the whole batch.
    int64_t number = 0;
  };

  // This host's shares of a batch; without sharing, the element itself.
  std::vector<Share> Divide(Ref batch) const;
  absl::StatusOr<std::vector<Tensor>> Compute(Stage& top,
                                              const Share& share) const;

  int64_t first = 0, taken = 1, total = 0;  // A total of 0 is no sharing.
  // Whether the stages after the batch's treat each row by itself, so that a
  // host can compute its own rows alone.
  bool by_rows = false;
  std::vector<Tensor> empty_batch;
};

absl::StatusOr<std::vector<Tensor>> TensorsOf(const Table& table, int64_t i);

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_STREAM_SHARING_H_
