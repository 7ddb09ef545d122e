// What writers tell the coordinator, which python/npsnap/_commit/receipts.py
// parses. Receipts are never stored.
#ifndef TFSNAP_CORE_WRITE_RECEIPTS_H_
#define TFSNAP_CORE_WRITE_RECEIPTS_H_

#include <cstdint>
#include <string>

#include "core/base/coding.h"
#include "core/format/manifest.h"

namespace tfsnap {

// A row of the op's `tasks` input: a part, and how much of it is committed.
struct Task {
  int64_t part;
  int64_t begin, end;  // The range of source elements.
  int64_t committed;
  uint64_t committed_hash;
};

struct Receipt {
  enum Kind : uint32_t {
    kAlive,
    kStaged,
    kFailed,
    kReplayDiffers,
    kHostFailed,
    kSeesNoStaging
  };

  Kind kind = kAlive;
  uint32_t error_code = 0;
  // Where in the part this attempt's next chunk starts, and the hash so far.
  int64_t first = 0;
  uint64_t hash_before = 0;
  // Under kAlive, its `elements` is a count that grows as the attempt gets on.
  Commit commit = {};
  // The error, the name of this process, or the staged file's name. After that
  // come each input that the part has left out and its error, behind zeros.
  std::string text = {};

  std::string Encode(uint64_t job, uint64_t writer) const {
    std::string out;
    PutFixed(&out, job);
    PutFixed(&out, writer);
    PutFixed(&out, kind);
    PutFixed(&out, error_code);
    PutFixed(&out, first);
    PutFixed(&out, hash_before);
    return out + commit.Encode() + text;
  }
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_WRITE_RECEIPTS_H_
