#include "core/sources/chunk_file.h"

#include <fcntl.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/base/size_of.h"
#include "core/format/crc32c.h"
#include "core/sources/record_files.h"
#include "core/sources/replaced.h"

namespace tfsnap {

std::string ChunkFile::EntryName(absl::string_view kind) const {
  return absl::StrCat(absl::BytesToHexString(folder_->header.identity), "-",
                      commit_.ChunkName(), "-", absl::Hex(commit_.index_crc),
                      kind);
}

void ChunkFile::Keep(std::shared_ptr<OpenFile> file) {
  if (folder_->cache)
    all_cached_ =
        file && file->size() == commit_.stored_bytes && file->HasNoHoles();
  std::lock_guard lock(mu_);
  kept_ = file && OpenFile::MayKeep() ? std::move(file) : nullptr;
}

std::shared_ptr<OpenFile> ChunkFile::Local() {
  // An entry that was deleted would keep its room for as long as it is open.
  if (std::lock_guard lock(mu_);
      kept_ && !(folder_->cache && kept_->IsDeleted()))
    return kept_;
  auto file = folder_->cache ? folder_->cache->Find(EntryName(".chunk"))
              : is_local_    ? OpenFile::At(path(), O_RDONLY)
                             : nullptr;
  if (file || folder_->cache) Keep(file);
  return file;
}

bool ChunkFile::remote() {
  if (is_local_ || !folder_->cache) return !is_local_;
  if (!has_looked_.load(std::memory_order_relaxed) &&
      !has_looked_.exchange(true))
    Local();
  return !all_cached_;
}

void ChunkFile::MarkUniform(int64_t version, size_t b, size_t blocks) {
  std::lock_guard lock(mu_);
  if (std::exchange(uniform_version_, version) != version)
    uniform_.assign(blocks, false);
  uniform_[b] = true;
}

bool ChunkFile::IsUniform(int64_t version, size_t b) {
  std::lock_guard lock(mu_);
  return version == uniform_version_ && uniform_[b];
}

absl::Status ChunkFile::CheckSize() const {
  TFSNAP_ASSIGN(int64_t size, InFile(path(), FileSize(path())));
  if (size == commit_.stored_bytes) return absl::OkStatus();
  return InFile(path(),
                DataLoss("it has ", size, " bytes, and the manifest says ",
                         commit_.stored_bytes));
}

absl::Status ChunkFile::Named(const absl::Status& status) const {
  return records_ ? InRecordFile(path(), status) : InFile(path(), status);
}

absl::Status ChunkFile::Explain(const absl::Status& status) const {
  if (status.ok() || records_) return status;
  return UnlessReplaced(
      folder_->root, absl::BytesToHexString(folder_->header.identity), status);
}

absl::StatusOr<BlockIndex> ChunkFile::ReadIndex() const {
  if (records_) {
    const absl::StatusOr<std::string> file = records_->read_index();
    TFSNAP_TRY(Named(file.status()));
    TFSNAP_ASSIGN(BlockIndex index, InFile(path(), BlockIndex::Parse(*file)));
    if (index.elements.back() == commit_.elements && index.stored == index.raw)
      return index;
    return Named(DataLoss("it does not fit its index"));
  }
  absl::StatusOr<BlockIndex> index = FetchIndex();
  TFSNAP_TRY(Explain(index.status()));
  return index;
}

absl::Status ChunkFile::ReadBlocks(const BlockIndex& index, size_t begin,
                                   size_t end, char* out) {
  return Explain(FetchBlocks(index, begin, end, out));
}

absl::StatusOr<BlockIndex> ChunkFile::FetchIndex() const {
  constexpr int64_t kLargestCached = 64 << 20;
  DiskCache* const cache = folder_->cache.get();
  const std::string path =
      folder_->root + "/tfsnap/index/" + commit_.ChunkName();
  std::string file;
  if (const auto entry = cache ? cache->Find(EntryName(".index")) : nullptr) {
    file.resize(std::min(entry->size(), kLargestCached));
    file.resize(entry->Read(0, file.size(), file.data()));
  }
  const bool was_cached = !file.empty() && Crc32c(file) == commit_.index_crc;
  if (!was_cached) {
    // A store would be asked once more for that, and a read finds out anyway.
    if (is_local_) TFSNAP_TRY(CheckSize());
    // More than most indexes take, since all the chunk's reads wait for it.
    const size_t guess =
        std::clamp<int64_t>(commit_.raw_bytes / 256, 16 << 10, 1 << 20);
    TFSNAP_ASSIGN(file, InFile(path, ReadFile(path, guess)));
  }
  TFSNAP_ASSIGN(BlockIndex index, InFile(path, BlockIndex::Parse(file)));
  if (Crc32c(file) != commit_.index_crc ||
      index.elements.back() != commit_.elements ||
      index.stored.back() != commit_.stored_bytes) {
    return InFile(path, DataLoss("it is the index of another chunk"));
  }
  if (const auto entry = cache && !was_cached
                             ? cache->Add(EntryName(".index"), file.size())
                             : nullptr) {
    if (entry->size() <= SizeOf(file) ||
        ftruncate(entry->descriptor(), file.size()) == 0)
      cache->Fill(*entry, 0, file);
  }
  return index;
}

absl::Status ChunkFile::FetchBlocks(const BlockIndex& index, size_t begin,
                                    size_t end, char* out) {
  const auto at = [&, base = index.stored[begin]](size_t b) {
    return out + index.stored[b] - base;
  };
  const auto matches = [&](size_t b) {
    return Crc32c({at(b), static_cast<size_t>(at(b + 1) - at(b))}) ==
           index.crcs[b];
  };
  if (const auto local = Local()) {
    const char* const filled =
        out + local->Read(index.stored[begin], at(end) - out, out);
    while (begin < end && at(begin + 1) <= filled && matches(begin)) ++begin;
    if (begin == end) return absl::OkStatus();
    if (at(end) <= filled) {
      while (end - 1 > begin && matches(end - 1)) --end;
    }
    // The file may have been replaced by a good one since it was opened.
    if (!folder_->cache) Keep(nullptr);
  }

  const size_t size = at(end) - at(begin);
  const absl::StatusOr<ReadAt> read = OpenForReading(path());
  const absl::StatusOr<size_t> got =
      read.ok() ? (*read)(index.stored[begin], size, at(begin)) : read.status();
  TFSNAP_TRY(Named(got.status()));
  if (*got != size)
    return Named(
        DataLoss("it is cut short at byte ", index.stored[begin] + *got));
  for (size_t b = begin; b < end; ++b) {
    if (matches(b)) continue;
    return Named(DataLoss("the block at byte ", index.stored[b],
                          " fails its checksum, so it has changed",
                          records_ ? "" : " or belongs to another chunk"));
  }
  if (DiskCache* const cache = folder_->cache.get()) {
    auto entry = cache->Add(EntryName(".chunk"), commit_.stored_bytes);
    if (entry) cache->Fill(*entry, index.stored[begin], {at(begin), size});
    Keep(std::move(entry));
  }
  return absl::OkStatus();
}

}  // namespace tfsnap
