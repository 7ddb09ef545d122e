// TFRecord files as the chunks of one snapshot.
#include <future>

#include "absl/time/clock.h"
#include "core/base/host_limits.h"
#include "core/base/interrupts.h"
#include "core/base/progress_bar.h"
#include "core/base/threads.h"
#include "core/order/random.h"
#include "core/sources/catalog.h"
#include "core/sources/index_folder.h"
#include "core/sources/record_files.h"

namespace tfsnap {

namespace {

constexpr size_t kIndexingRequest = 8 << 20;

// One file, on its way to being a chunk.
struct IndexedFile {
  absl::Status Build(const IndexFolder& folder,
                     const std::function<absl::Status(int64_t)>& proceed) {
    TFSNAP_ASSIGN(const ReadAt read, OpenRecordFile(path, kIndexingRequest));
    TFSNAP_ASSIGN(const std::string index, IndexRecords(read, proceed));
    TFSNAP_ASSIGN(summary, ParseRecordSummary(index));
    if (summary->stored_bytes != stamp.size)
      return FailedPrecondition(
          path,
          " has changed while it was being indexed. Wait until it is written.");
    if (!folder.Keep(version, index))
      unkept = index.substr(kRecordSummaryBytes);
    return absl::OkStatus();
  }

  bool Find(const IndexFolder& folder) {
    if (const auto found = folder.Summary(version); found.ok())
      summary = *found;
    return summary.has_value();
  }

  // A cache folder may be emptied at any time.
  absl::StatusOr<std::string> Blocks(const IndexFolder& folder) const {
    if (!unkept.empty()) return unkept;
    if (auto kept = folder.Blocks(version); kept.ok()) return kept;
    CtrlC ctrl_c;
    TFSNAP_ASSIGN(const ReadAt read, OpenRecordFile(path, kIndexingRequest));
    TFSNAP_ASSIGN(const std::string index,
                  IndexRecords(read, [&](int64_t) { return ctrl_c.Check(); }));
    TFSNAP_ASSIGN(const Commit again, ParseRecordSummary(index));
    if (again.index_crc != summary->index_crc)
      return DataLoss("it has changed since it was indexed");
    std::shared_ptr<void> claim;
    if (folder.TryClaim(version, &claim)) folder.Keep(version, index);
    return index.substr(kRecordSummaryBytes);
  }

  std::string path, version;
  FileStamp stamp = {};
  std::optional<Commit> summary;
  std::string unkept;  // Its blocks, if the folder does not take them.
};

// Processes that index the same files share the work: each first takes those
// that no other has claimed, and then waits for the rest.
class Indexing {
 public:
  Indexing(const IndexFolder& folder, std::vector<IndexedFile>* files)
      : folder_(folder), files_(*files) {}

  // This thread only watches, so that Ctrl-C ends the others.
  absl::Status Run() {
    std::promise<absl::Status> promise;
    std::future<absl::Status> result = promise.get_future();
    ProgressBar bar("indexing TFRecord files");
    const Thread thread("tfsnap_index", [&] { promise.set_value(Work()); });
    const absl::Status waited = WaitInSteps([&](auto step) {
      const bool is_done = result.wait_for(step) == std::future_status::ready;
      bar.Update(done_, total_);
      return is_done;
    });
    is_cancelled_ = true;
    return waited.ok() ? result.get() : waited;
  }

 private:
  template <typename Step>
  absl::Status ForEachFile(size_t threads, const Step& step) {
    const auto body = [&](size_t i) {
      const InBackground background;
      const CancelScope scope([&] { return is_cancelled_.load(); });
      TFSNAP_TRY(CancelScope::Check());
      if (files_[i].summary || has_failed_) return absl::OkStatus();
      const absl::Status status = InRecordFile(files_[i].path, step(files_[i]));
      if (!status.ok()) has_failed_ = true;
      return status;
    };
    return ParallelFor(files_.size(), body, threads);
  }

  absl::Status Work() {
    TFSNAP_TRY(ForEachFile(kIoThreads, [&](IndexedFile& file) {
      TFSNAP_ASSIGN(file.stamp, StampOf(file.path));
      TFSNAP_ASSIGN(file.version, VersionOfFile(file.path, file.stamp));
      if (!file.Find(folder_)) total_ += file.stamp.size;
      return absl::OkStatus();
    }));
    const size_t threads = std::min(4 * UsableCores(), kIoThreads);
    for (const bool waits : {false, true}) {
      TFSNAP_TRY(ForEachFile(
          threads, [&](IndexedFile& file) { return Index(file, waits); }));
    }
    return absl::OkStatus();
  }

  absl::Status Index(IndexedFile& file, bool waits) {
    // A process that is stopped must not hold up the others for good.
    constexpr double kSlowestBytesASecond = 5e6;
    const absl::Time deadline =
        timing::Now() +
        timing::Scaled(60 + file.stamp.size / kSlowestBytesASecond);
    std::shared_ptr<void> claim;
    while (!folder_.TryClaim(file.version, &claim) &&
           timing::Now() < deadline) {
      if (!waits) return absl::OkStatus();
      TFSNAP_TRY(CancelScope::Check());
      absl::SleepFor(absl::Milliseconds(20));
    }
    if (file.Find(folder_)) {
      done_ += file.stamp.size;
      return absl::OkStatus();
    }
    return file.Build(folder_, [&](int64_t bytes) {
      done_ += bytes;
      return CancelScope::Check();
    });
  }

  const IndexFolder& folder_;
  std::vector<IndexedFile>& files_;
  std::atomic<int64_t> done_{0}, total_{0};
  std::atomic<bool> is_cancelled_{false}, has_failed_{false};
};

class RecordCatalog : public Catalog {
 public:
  RecordCatalog(IndexFolder indexes, std::vector<IndexedFile> files,
                std::shared_ptr<DiskCache> cache)
      : indexes_(std::move(indexes)), files_(std::move(files)) {
    uint64_t hash = 0;
    for (const IndexedFile& file : files_)
      hash = Hash(Hash(hash, file.stamp.size), file.summary->index_crc);
    identity = absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
    const auto folder = std::make_shared<ChunkFolder>(
        ChunkFolder{"", {identity, Compression::kNone, 1}, std::move(cache)});
    for (const IndexedFile& file : files_) {
      chunks.push_back(std::make_shared<Chunk>(
          folder, *file.summary,
          std::make_unique<RecordFile>(RecordFile{
              file.path, [this, &file] { return file.Blocks(indexes_); }})));
    }
    complete = true;
  }

  absl::Status Refresh() override { return absl::OkStatus(); }

  absl::Status CheckUnchanged(const std::string&) const override {
    for (const IndexedFile& file : files_) {
      const absl::StatusOr<FileStamp> now = StampOf(file.path);
      TFSNAP_TRY(InRecordFile(file.path, now.status()));
      if (now->size == file.stamp.size && now->time == file.stamp.time)
        continue;
      return FailedPrecondition(file.path,
                                " has changed since this dataset has indexed "
                                "it. Call TFRecordDataset again.");
    }
    return absl::OkStatus();
  }

 private:
  const IndexFolder indexes_;
  const std::vector<IndexedFile> files_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> OpenRecordCatalog(
    const std::vector<std::string>& paths, const std::string& index_folder,
    std::shared_ptr<DiskCache> cache) {
  std::vector<IndexedFile> files(paths.size());
  for (size_t i = 0; i < paths.size(); ++i) files[i].path = paths[i];
  const IndexFolder folder(index_folder);
  TFSNAP_TRY(Indexing(folder, &files).Run());
  return std::make_unique<RecordCatalog>(folder, std::move(files),
                                         std::move(cache));
}

}  // namespace tfsnap
