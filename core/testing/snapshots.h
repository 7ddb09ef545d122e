// Writes real snapshots, as docs/format.md describes them.
#ifndef TFSNAP_CORE_TESTING_SNAPSHOTS_H_
#define TFSNAP_CORE_TESTING_SNAPSHOTS_H_

#include <string>
#include <vector>

#include "core/format/manifest.h"
#include "core/testing/arrays.h"

namespace tfsnap {

// Row `id` of the usual data: that number, and TokensOf it.
Arrays NumberedRow(int64_t id);
std::vector<Arrays> NumberedRows(int64_t begin, int64_t end);
// From one to five numbers, which count up from 10 times `id`.
Ints TokensOf(int64_t id);

// The records of some elements, end to end.
std::string RecordsOf(const std::vector<Arrays>& elements);
// A whole stream with `raw` as its only block.
std::string Compressed(Compression compression, absl::string_view raw);

// Does what a writer and a coordinator do, one call at a time.
class TestSave {
 public:
  // Writes the plan, and claims the log.
  explicit TestSave(std::string root,
                    Compression compression = Compression::kNone,
                    int components = 2);

  // Writes the part's next chunk, and a log file that commits it.
  Commit AddChunk(const std::vector<Arrays>& elements, uint32_t part = 0,
                  uint32_t flags = 0);
  // Writes the manifest and DONE.
  void Finish();

 private:
  void AppendToLog(const Commit& commit);

  const std::string root_;
  const Compression compression_;
  std::string header_;
  std::vector<Commit> commits_;
  int logged_ = 0;
};

// A finished snapshot of NumberedRows.
void SaveNumbered(const std::string& root, int64_t begin, int64_t end,
                  int64_t per_chunk,
                  Compression compression = Compression::kNone);

}  // namespace tfsnap

#endif  // TFSNAP_CORE_TESTING_SNAPSHOTS_H_
