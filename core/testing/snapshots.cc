#include "core/testing/snapshots.h"

#include <algorithm>
#include <atomic>

#include "absl/strings/str_format.h"
#include "core/base/coding.h"
#include "core/format/envelope.h"
#include "core/testing/must.h"
#include "core/testing/test_host.h"
#include "core/write/chunk_writer.h"

namespace tfsnap {

Ints TokensOf(int64_t id) { return Range(10 * id, 10 * id + 1 + id % 5); }

Arrays NumberedRow(int64_t id) {
  return {Int64Scalar(id), Vector(TokensOf(id))};
}

std::vector<Arrays> NumberedRows(int64_t begin, int64_t end) {
  std::vector<Arrays> rows;
  for (int64_t id = begin; id < end; ++id) rows.push_back(NumberedRow(id));
  return rows;
}

std::string RecordsOf(const std::vector<Arrays>& elements) {
  std::string records;
  EncodedElement encoded;
  for (const Arrays& element : elements) {
    Must(encoded.Encode(element));
    absl::StrAppend(&records, encoded.bytes());
  }
  return records;
}

std::string Compressed(Compression compression, absl::string_view raw) {
  BlockEncoder encoder(compression);
  const std::string stored(Must(encoder.Encode(raw)));
  return absl::StrCat(stored, Must(encoder.Finish()));
}

TestSave::TestSave(std::string root, Compression compression, int components)
    : root_(std::move(root)), compression_(compression) {
  static std::atomic<int> saves{0};
  header_ = absl::StrFormat("%016d", ++saves);  // Its identity.
  PutFixed(&header_, compression);
  PutFixed<uint32_t>(&header_, components);
  PutFile(root_ + "/tfsnap/plan", Wrap("PL", header_ + "{}"));
  PutFile(root_ + "/tfsnap/staging/open", "");
  AppendToLog({/*part=*/UINT32_MAX});
}

void TestSave::AppendToLog(const Commit& commit) {
  PutFile(absl::StrFormat("%s/tfsnap/log/%08d", root_, logged_++),
          Wrap("LG", header_ + commit.Encode()));
}

Commit TestSave::AddChunk(const std::vector<Arrays>& elements, uint32_t part,
                          uint32_t flags) {
  // Staging in memory spares each chunk a wait for the disk.
  const ScratchFolder staging(Medium::kStore);
  ChunkWriter writer(staging / "chunk", compression_, elements[0].size());
  EncodedElement encoded;
  for (const Arrays& element : elements) {
    Must(encoded.Encode(element));
    Must(writer.Add(encoded));
  }
  Commit commit{part};
  commit.flags = flags;
  for (const Commit& earlier : commits_) commit.number += earlier.part == part;
  Must(writer.Finish(&commit));
  MoveFile(staging / "chunk.data", root_ + "/chunks/" + commit.ChunkName());
  MoveFile(staging / "chunk.index",
           root_ + "/tfsnap/index/" + commit.ChunkName());
  AppendToLog(commit);
  return commits_.emplace_back(commit);
}

void TestSave::Finish() {
  std::stable_sort(
      commits_.begin(), commits_.end(),
      [](const Commit& a, const Commit& b) { return a.part < b.part; });
  std::string manifest = header_;
  for (const Commit& commit : commits_) manifest += commit.Encode();
  PutFile(root_ + "/tfsnap/manifest", Wrap("MF", manifest));
  PutFile(root_ + "/DONE", "");
}

void SaveNumbered(const std::string& root, int64_t begin, int64_t end,
                  int64_t per_chunk, Compression compression) {
  TestSave save(root, compression);
  for (; begin < end; begin += per_chunk)
    save.AddChunk(NumberedRows(begin, std::min(begin + per_chunk, end)));
  save.Finish();
}

}  // namespace tfsnap
