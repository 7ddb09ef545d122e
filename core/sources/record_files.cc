#include "core/sources/record_files.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "core/base/coding.h"
#include "core/base/interrupts.h"
#include "core/base/threads.h"
#include "core/format/crc32c.h"
#include "core/order/random.h"

namespace tfsnap {

namespace {

constexpr int64_t kSampleBytes = 4 << 10, kSampledWhole = 64 << 10;

uint64_t HashOfText(uint64_t hash, absl::string_view text) {
  for (const char c : text) hash = Hash(hash, static_cast<uint8_t>(c));
  return hash;
}

absl::StatusOr<uint64_t> HashOfRange(uint64_t hash, const ReadAt& read,
                                     int64_t offset, size_t size) {
  std::string bytes(size, 0);
  TFSNAP_TRY(read(offset, size, bytes.data()).status());
  return Hash(hash, Crc32c(bytes));
}

absl::StatusOr<uint64_t> SampleFile(const std::string& path) {
  TFSNAP_ASSIGN(const int64_t size, FileSize(path));
  TFSNAP_ASSIGN(const ReadAt read, OpenForReading(path));
  if (size <= kSampledWhole) return HashOfRange(size, read, 0, size);
  uint64_t hash = size;
  for (const int64_t offset : {int64_t{0}, size / 2, size - kSampleBytes}) {
    TFSNAP_ASSIGN(hash, HashOfRange(hash, read, offset, kSampleBytes));
  }
  return hash;
}

// With no index to check a copy by, the cache's entry has pages, each of which
// is followed by its own checksum.
class CachedPages {
 public:
  CachedPages(ReadAt read, int64_t size, std::shared_ptr<DiskCache> cache,
              const std::string& version)
      : read_(std::move(read)),
        size_(size),
        cache_(std::move(cache)),
        entry_(cache_->Add(version + "-records",
                           size + (size / kPage + 1) * kCrc)) {}

  absl::StatusOr<size_t> Read(int64_t offset, size_t size, char* out) {
    size_t done = 0;
    for (int64_t at; done < size && (at = offset + done) < size_;) {
      if (at / kPage != number_) TFSNAP_TRY(Turn(at / kPage));
      done += page_.copy(out + done, size - done, at % kPage);
    }
    return done;
  }

 private:
  static constexpr int64_t kPage = 1 << 20, kCrc = 4;

  absl::Status Turn(int64_t number) {
    const size_t size = std::min(kPage, size_ - number * kPage);
    const int64_t place = number * (kPage + kCrc);
    const auto crc = [&] {
      return MaskCrc(Crc32c({page_.data(), size}, number));
    };
    number_ = -1;
    page_.resize(size + kCrc);
    if (!entry_ ||
        entry_->Read(place, page_.size(), page_.data()) < page_.size() ||
        Load<uint32_t>(&page_[size]) != crc()) {
      TFSNAP_ASSIGN(const size_t got,
                    read_(number * kPage, size, page_.data()));
      if (got < size) return DataLoss("it has become shorter");
      Store(&page_[size], crc());
      if (entry_) cache_->Fill(*entry_, place, page_);
    }
    page_.resize(size);
    number_ = number;
    return absl::OkStatus();
  }

  const ReadAt read_;
  const int64_t size_;
  const std::shared_ptr<DiskCache> cache_;
  const std::shared_ptr<OpenFile> entry_;
  int64_t number_ = -1;  // Of the page in memory.
  std::string page_;
};

}  // namespace

absl::Status InRecordFile(const std::string& path, const absl::Status& status) {
  if (absl::IsNotFound(status)) {
    const bool is_pattern = path.find_first_of("*?") != path.npos;
    return absl::NotFoundError(absl::StrCat(
        "There is no file ", path, ". ",
        is_pattern ? "For a pattern, pass `Dataset.list_files(pattern)`."
                   : "Check the path."));
  }
  if (!absl::IsDataLoss(status)) return status;
  const bool is_at_start = absl::StartsWith(status.message(), "at byte 0");
  return DataLoss(path, " is damaged: ", status.message(), ". ",
                  is_at_start
                      ? "Check that it is a TFRecord file, and that "
                        "`compression_type` is the one it was written with."
                      : "Copy it again from a good copy, or write it anew.");
}

absl::StatusOr<ReadAt> OpenRecordFile(const std::string& path, size_t ahead,
                                      std::shared_ptr<DiskCache> cache) {
  TFSNAP_ASSIGN(ReadAt read, OpenForStreaming(path, ahead));
  if (!cache) return read;
  TFSNAP_ASSIGN(const FileStamp stamp, StampOf(path));
  TFSNAP_ASSIGN(const std::string version, VersionOfFile(path, stamp));
  return [pages = std::make_shared<CachedPages>(std::move(read), stamp.size,
                                                std::move(cache), version)](
             int64_t offset, size_t size, char* out) {
    return pages->Read(offset, size, out);
  };
}

// A store's times may be whole seconds, so the file's end counts too.
absl::StatusOr<std::string> VersionOfFile(const std::string& path,
                                          const FileStamp& stamp) {
  const int64_t end = std::min(stamp.size, kSampleBytes);
  TFSNAP_ASSIGN(const ReadAt read, OpenForReading(path));
  TFSNAP_ASSIGN(
      const uint64_t version,
      HashOfRange(Hash(stamp.size, stamp.time), read, stamp.size - end, end));
  return absl::StrCat(absl::Hex(HashOfText(0, path), absl::kZeroPad16),
                      absl::Hex(version, absl::kZeroPad16));
}

absl::StatusOr<std::string> SampleFiles(const std::vector<std::string>& paths) {
  std::vector<uint64_t> hashes(paths.size());
  TFSNAP_TRY(ParallelFor(paths.size(), [&](size_t i) {
    TFSNAP_TRY(CancelScope::Check());
    const absl::StatusOr<uint64_t> hash = SampleFile(paths[i]);
    hashes[i] = hash.value_or(0);
    // `ignore_errors` passes over a missing file.
    return absl::IsNotFound(hash.status()) ? absl::OkStatus() : hash.status();
  }));
  uint64_t all = 0;
  for (const uint64_t hash : hashes) all = Hash(all, hash);
  return absl::StrCat(absl::Hex(all));
}

}  // namespace tfsnap
