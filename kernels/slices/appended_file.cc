#include "kernels/slices/appended_file.h"

#include <list>
#include <mutex>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "core/base/coding.h"
#include "core/base/files.h"
#include "core/format/crc32c.h"
#include "core/format/envelope.h"
#include "tensorflow/core/platform/random.h"

namespace tfsnap {
namespace {

constexpr uint64_t kTableMagic = 0xdb4775248b80fb57;
constexpr size_t kRememberedFiles = 1024;

absl::Status Damaged(const LockedFile& file, int64_t offset,
                     const absl::Status& status) {
  if (!absl::IsDataLoss(status)) return InFile(file.path(), status);
  return DataLoss(
      file.path(), " is damaged at byte ", offset, ": ", status.message(),
      ". Restore it from a copy, or delete it and append the slices again.");
}

int64_t ModifiedNs(const struct stat& stat) {
  return stat.st_mtim.tv_sec * 1000000000 + stat.st_mtim.tv_nsec;
}

// Keeps what this process knows of the files that it last appended to, so that
// an append reads only the frames that other processes have added since.
class RecentFiles {
 public:
  std::unique_ptr<Contents> Take(const std::string& header) {
    std::lock_guard lock(mu_);
    for (auto it = files_.begin(); it != files_.end(); ++it) {
      if ((*it)->header != header) continue;
      std::unique_ptr<Contents> found = std::move(*it);
      files_.erase(it);
      return found;
    }
    return nullptr;
  }
  void Put(std::unique_ptr<Contents> contents) {
    std::lock_guard lock(mu_);
    files_.push_front(std::move(contents));
    if (files_.size() > kRememberedFiles) files_.pop_back();
  }

 private:
  std::mutex mu_;
  std::list<std::unique_ptr<Contents>> files_;
};

RecentFiles& remembered = *new RecentFiles;

// What is remembered of the file, if it has only been appended to since.
absl::StatusOr<std::unique_ptr<Contents>> Recall(const LockedFile& file) {
  TFSNAP_ASSIGN(const struct stat stat, file.Stat());
  std::string bytes;
  TFSNAP_TRY(
      file.Read(0, std::min<int64_t>(stat.st_size, kSliceFileHeader), &bytes));
  std::unique_ptr<Contents> known = remembered.Take(bytes);
  if (!known || stat.st_size < known->end ||
      (stat.st_size == known->end && ModifiedNs(stat) != known->modified_ns)) {
    return nullptr;
  }
  TFSNAP_TRY(
      file.Read(known->last_frame, known->last_frame_header.size(), &bytes));
  return bytes == known->last_frame_header ? std::move(known) : nullptr;
}

absl::Status ReadHeader(const LockedFile& file, int64_t size,
                        Contents* contents) {
  std::string header;
  TFSNAP_TRY(file.Read(0, std::min<int64_t>(size, kSliceFileHeader), &header));
  if (!absl::StartsWith(kSliceFileMagic,
                        header.substr(0, kSliceFileMagic.size()))) {
    TFSNAP_ASSIGN(bool merged, IsMerged(file));
    return FailedPrecondition(
        file.path(),
        merged ? " is a finished checkpoint, and takes no more slices. "
               : " is not a file of appended slices. ",
        "Use another name, or delete it first.");
  }
  if (header.size() < kSliceFileHeader) return absl::OkStatus();
  TFSNAP_TRY(Damaged(file, 0, Unwrap("AS", header).status()));
  contents->header = header;
  contents->end = kSliceFileHeader;
  return absl::OkStatus();
}

// Returns false if the frame at contents->end is not all there.
absl::StatusOr<bool> ReadFrame(const LockedFile& file, int64_t size,
                               Contents* contents) {
  const int64_t start = contents->end;
  std::string header_bytes, bytes;
  if (size - start < kFrameHeader) return false;
  TFSNAP_TRY(file.Read(start, kFrameHeader, &header_bytes));
  TFSNAP_ASSIGN(FrameHeader header, FrameHeader::Parse(header_bytes.data()));
  int64_t offset = start + kFrameHeader + header.entries_size;
  if (offset + header.values_size > size) return false;
  TFSNAP_TRY(file.Read(start + kFrameHeader, header.entries_size, &bytes));
  TFSNAP_ASSIGN(std::vector<SliceEntry> entries, ParseEntries(header, bytes));
  for (SliceEntry& entry : entries) {
    if (entry.dtype == 0 || !tensorflow::DataType_IsValid(entry.dtype) ||
        !contents->slices.Check(entry).ok()) {
      return DataLoss("a frame has a slice that no append would have taken");
    }
    const int64_t value_size = entry.value_size;
    contents->slices.Add(std::move(entry), offset);
    offset += value_size;
  }
  contents->last_frame = start;
  contents->last_frame_header = header_bytes;
  contents->end = offset;
  return true;
}

}  // namespace

absl::StatusOr<bool> IsMerged(const LockedFile& file) {
  TFSNAP_ASSIGN(const struct stat stat, file.Stat());
  if (stat.st_size < 48) return false;
  std::string start, end;
  TFSNAP_TRY(file.Read(0, kSliceFileMagic.size(), &start));
  TFSNAP_TRY(file.Read(stat.st_size - 8, 8, &end));
  return start != kSliceFileMagic && Load<uint64_t>(end.data()) == kTableMagic;
}

absl::Status ReadValue(const LockedFile& file, const SliceSet::Stored& slice,
                       std::string* value) {
  absl::Status status = file.Read(slice.offset, slice.entry.value_size, value);
  if (status.ok() && Crc32c(*value) != slice.entry.value_crc) {
    status = DataLoss("a slice of \"", absl::Utf8SafeCEscape(slice.entry.name),
                      "\" fails its checksum");
  }
  return Damaged(file, slice.offset, status);
}

absl::Status ReadNewFrames(const LockedFile& file, bool verify,
                           Contents* contents) {
  TFSNAP_ASSIGN(const struct stat stat, file.Stat());
  if (contents->header.empty())
    TFSNAP_TRY(ReadHeader(file, stat.st_size, contents));
  const size_t known = contents->slices.all().size();
  for (bool whole = !contents->header.empty(); whole;) {
    const absl::StatusOr<bool> read = ReadFrame(file, stat.st_size, contents);
    TFSNAP_TRY(Damaged(file, contents->end, read.status()));
    whole = *read;
  }
  std::string value;
  for (size_t i = known; verify && i < contents->slices.all().size(); ++i) {
    TFSNAP_TRY(ReadValue(file, contents->slices.all()[i], &value));
  }
  contents->modified_ns = ModifiedNs(stat);
  return absl::OkStatus();
}

void LogRecovery(const LockedFile& file, int64_t bytes) {
  LOG(WARNING) << "tfsnap has recovered " << file.path() << " by dropping the "
               << bytes << " bytes of an append that did not finish.";
}

absl::Status Append(LockedFile* file, const std::vector<SliceValue>& values) {
  TFSNAP_ASSIGN(std::unique_ptr<Contents> contents, Recall(*file));
  const bool first_sight = !contents;
  if (first_sight) contents = std::make_unique<Contents>();
  TFSNAP_TRY(ReadNewFrames(*file, /*verify=*/first_sight, contents.get()));

  std::vector<SliceEntry> entries;
  absl::Status status;
  for (const SliceValue& value : values) {
    status.Update(contents->slices.Check(entries.emplace_back(value.entry)));
  }
  if (!status.ok()) {
    remembered.Put(std::move(contents));
    return InvalidArgument(file->path(), ": ", status.message());
  }

  TFSNAP_ASSIGN(const struct stat stat, file->Stat());
  if (stat.st_size > contents->end) {
    TFSNAP_TRY(file->Truncate(contents->end));
    LogRecovery(*file, stat.st_size - contents->end);
  }
  int64_t offset = contents->end;
  const auto write = [&](std::string_view bytes) {
    if (status.ok()) status = file->Write(offset, bytes);
    offset += bytes.size();
  };
  if (contents->header.empty()) {
    std::string identity;
    for (int i = 0; i < 2; ++i)
      PutFixed(&identity, tensorflow::random::New64());
    write(Wrap("AS", identity));
  }
  write(EncodeFrameStart(entries));
  for (const SliceValue& value : values) {
    write(value.head);
    write(value.body());
  }
  // After a failed write the frame stays torn, for the next caller to report.
  TFSNAP_TRY(status);
  TFSNAP_TRY(ReadNewFrames(*file, /*verify=*/false, contents.get()));
  remembered.Put(std::move(contents));
  return absl::OkStatus();
}

void Forget(const Contents& contents) { remembered.Take(contents.header); }

}  // namespace tfsnap
