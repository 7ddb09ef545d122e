#include "core/sources/chunk.h"

#include <numeric>

#include "absl/algorithm/container.h"
#include "core/base/files.h"
#include "core/base/waiting.h"
#include "core/format/crc32c.h"
#include "core/format/record.h"
#include "core/format/tensor_wire.h"

namespace tfsnap {
namespace {

// For a stock chunk in a store. The first is the size of stock's snappy frames.
constexpr size_t kLeastRequest = 256 << 10, kScanRequest = 8 << 20;

// Stock does not always record the compression, so the first record tells.
absl::StatusOr<Compression> DetectCompression(const ReadAt& read) {
  for (const Compression compression :
       {Compression::kNone, Compression::kGzip, Compression::kSnappy}) {
    char header[kRecordHeader];
    const auto got =
        StockStream(compression, read, {}).Read(header, kRecordHeader);
    if (!got.ok() && !absl::IsDataLoss(got.status())) return got.status();
    if (got.ok() && (*got == 0 || (*got == kRecordHeader &&
                                   ParseRecordHeader(header).ok()))) {
      return compression;
    }
  }
  return DataLoss("it does not start with a record, under any compression");
}

}  // namespace

Chunk::Chunk(const std::shared_ptr<const ChunkFolder>& folder,
             const Commit& commit, std::unique_ptr<RecordFile> records)
    : path_(records ? records->path
                    : folder->root + "/chunks/" + commit.ChunkName()),
      components_(folder->header.components),
      file_(std::in_place, folder, commit, std::move(records)),
      elements_(commit.elements),
      raw_bytes_(commit.raw_bytes),
      block_elements_(commit.block_elements),
      compression_(folder->header.compression) {}

Chunk::Chunk(std::string path, int components, int64_t elements)
    : path_(std::move(path)),
      components_(components),
      elements_(elements),
      raw_bytes_(-1),
      block_elements_(1),
      compression_(Compression::kNone) {}

std::shared_ptr<Chunk> Chunk::Gone(int64_t elements, int64_t raw_bytes) {
  auto chunk = std::make_shared<Chunk>("", /*components=*/0, elements);
  chunk->raw_bytes_ = raw_bytes;
  return chunk;
}

std::string Chunk::CompressionName() const {
  const auto read = OpenForStreaming(path_, kLeastRequest);
  const auto found = read.ok() ? DetectCompression(*read) : read.status();
  if (!found.ok()) return "unknown";
  if (*found != Compression::kGzip)
    return *found == Compression::kNone ? "none" : "snappy";
  char first = 0;
  (*read)(0, 1, &first).IgnoreError();
  return first == 0x1f ? "gzip" : "zlib";
}

absl::StatusOr<Chunk::Sizes> Chunk::sizes() {
  if (raw_bytes_ < 0) TFSNAP_TRY(Index().status());
  return Sizes{raw_bytes_, block_elements_};
}

absl::StatusOr<std::shared_ptr<const ChunkIndex>> Chunk::Index() {
  if (is_gone()) {
    return FailedPrecondition(
        "The iterator cannot go on from this state without a snapshot that is "
        "no longer in the list. A `filter`, a `flat_map`, a packer or a buffer "
        "of batches has to look at its rows again. Keep it in the list until "
        "this epoch has ended, or start a new epoch.");
  }
  TFSNAP_ASSIGN(const auto lock, LockInSteps(mu_));
  if (!ours()) {
    if (!kept_) {
      TFSNAP_ASSIGN(ChunkIndex index, InFile(path_, Scan()));
      kept_ = std::make_shared<ChunkIndex>(std::move(index));
    }
    return kept_;
  }
  if (auto index = loaded_.lock()) return index;
  ChunkIndex loaded;
  TFSNAP_ASSIGN(loaded.index, file_->ReadIndex());
  auto index = std::make_shared<const ChunkIndex>(std::move(loaded));
  loaded_ = index;
  // The index of a small chunk takes no more memory than this object, and
  // loading it again would cost as much as reading the data.
  if (index->index.blocks() <= 8) kept_ = index;
  return index;
}

absl::StatusOr<ChunkIndex> Chunk::Scan() {
  TFSNAP_ASSIGN(ReadAt read, OpenForStreaming(path_, kScanRequest));
  TFSNAP_ASSIGN(compression_, DetectCompression(read));
  CtrlC ctrl_c;
  TFSNAP_ASSIGN(ChunkIndex result, ScanStock(compression_, components_, read,
                                             [&] { return ctrl_c.Check(); }));
  const int64_t found = result.index.elements.back();
  if (elements_ >= 0 && found != elements_) {
    return DataLoss("it holds ", found, " elements instead of ",
                    elements_.load());
  }
  elements_ = found;
  if (found > 0) block_elements_ = result.index.elements[1];
  raw_bytes_ = result.index.raw.back();
  return result;
}

absl::StatusOr<std::shared_ptr<const Lengths>> Chunk::LengthsOf(int component) {
  constexpr size_t kBlocksAtOnce = 32;
  TFSNAP_ASSIGN(const auto index, Index());
  const BlockIndex& blocks = index->index;
  if (const auto known = blocks.lengths.find(component);
      known != blocks.lengths.end()) {
    return std::shared_ptr<const Lengths>(index, &known->second);
  }
  TFSNAP_ASSIGN(const auto lock, LockInSteps(mu_));
  if (read_lengths_[component]) return read_lengths_[component];
  auto lengths = std::make_shared<Lengths>();
  const auto pool = BufferPool::Shared();
  CtrlC ctrl_c;
  for (size_t begin = 0; begin < blocks.blocks(); begin += kBlocksAtOnce) {
    Elements elements;
    TFSNAP_TRY(Read(*index, begin,
                    std::min(begin + kBlocksAtOnce, blocks.blocks()),
                    pool.get(), &elements));
    for (const char* record : elements.starts) {
      for (int c = 0; c < component; ++c) NextPayload(&record);
      WireTensor tokens;
      lengths->push_back(
          ParseTokens(NextPayload(&record), &tokens) ? tokens.count : 0);
    }
    TFSNAP_TRY(ctrl_c.Check());
  }
  if (std::accumulate(lengths->begin(), lengths->end(), int64_t{0}) !=
      blocks.tokens.at(component).back()) {
    return InFile(path_, DataLoss("its tokens differ from its index"));
  }
  return read_lengths_[component] = lengths;
}

absl::Status Chunk::Verify() {
  constexpr int64_t kStep = 4 << 20;
  TFSNAP_ASSIGN(const auto index, Index());
  if (!ours()) return absl::OkStatus();
  TFSNAP_TRY(file_->CheckSize());
  CtrlC ctrl_c;
  const auto pool = BufferPool::Shared();
  const Offsets& raw = index->index.raw;
  for (size_t begin = 0, end; begin + 1 < raw.size(); begin = end) {
    end = FindBlock(raw, std::min(raw[begin] + kStep, raw.back() - 1)) + 1;
    Elements elements;
    TFSNAP_TRY(Read(*index, begin, end, pool.get(), &elements));
    TFSNAP_TRY(ctrl_c.Check());
  }
  return absl::OkStatus();
}

absl::Status Chunk::Read(const ChunkIndex& index, size_t begin, size_t end,
                         BufferPool* pool, Elements* out) const {
  out->starts.reserve(index.index.elements[end] - index.index.elements[begin]);
  return ours() ? ReadOurs(index.index, begin, end, pool, out)
                : InFile(path_, ReadStock(index, begin, end, pool, out));
}

absl::Status Chunk::ReadOurs(const BlockIndex& index, size_t begin, size_t end,
                             BufferPool* pool, Elements* out) const {
  const size_t size = index.stored[end] - index.stored[begin];
  TFSNAP_ASSIGN(std::shared_ptr<char> file, pool->Take(size));
  TFSNAP_TRY(file_->ReadBlocks(index, begin, end, file.get()));

  std::shared_ptr<char> decoded;
  bool file_is_used = false;
  for (size_t b = begin; b < end; ++b) {
    const absl::string_view stored(
        file.get() + index.stored[b] - index.stored[begin],
        index.stored[b + 1] - index.stored[b]);
    std::optional<absl::string_view> raw = RawInPlace(compression_, stored);
    file_is_used |= raw.has_value();
    if (!raw) {
      if (!decoded) {
        TFSNAP_ASSIGN(decoded, pool->Take(index.raw[end] - index.raw[begin]));
        out->buffers.push_back(decoded);
      }
      char* to = decoded.get() + index.raw[b] - index.raw[begin];
      raw.emplace(to, index.raw[b + 1] - index.raw[b]);
      TFSNAP_TRY(InFile(
          path_, DecodeBlock(compression_, stored, b == 0, to, raw->size())));
    }
    // The block's checksum has covered the records' own.
    TFSNAP_TRY(InFile(
        path_, SplitElements(*raw, index.elements[b + 1] - index.elements[b],
                             components_, /*verify=*/false, &out->starts)));
  }
  if (file_is_used) out->buffers.push_back(std::move(file));
  return absl::OkStatus();
}

absl::Status Chunk::ReadOne(const BlockIndex& index, int64_t element,
                            BufferPool* pool, Elements* out) const {
  const size_t b = FindBlock(index.elements, element);
  const int64_t count = index.elements[b + 1] - index.elements[b],
                place = element - index.elements[b],
                raw = index.raw[b + 1] - index.raw[b];
  if (count == 1) return ReadOurs(index, b, b + 1, pool, out);
  const auto room_for = [&](size_t size) {
    out->buffers = {{new char[size], std::default_delete<char[]>()}};
    return out->buffers[0].get();
  };
  const std::shared_ptr<OpenFile> local = file_->Local();
  const int64_t version = local ? local->Version() : 0;
  if (const size_t size = raw / count; local && file_->IsUniform(version, b)) {
    // A block that is stored as it is ends with its elements.
    char* const to = room_for(size);
    const int64_t offset = index.stored[b + 1] - (count - place) * size;
    if (local->Read(offset, size, to) == size &&
        SplitElements({to, size}, 1, components_, /*verify=*/true, &out->starts)
            .ok())
      return absl::OkStatus();
  }

  Elements block;
  block.starts.reserve(count + 1);
  TFSNAP_TRY(ReadOurs(index, b, b + 1, pool, &block));
  std::vector<const char*>& starts = block.starts;
  starts.push_back(starts[0] + raw);
  const size_t size = starts[place + 1] - starts[place];
  out->starts = {
      static_cast<char*>(std::memcpy(room_for(size), starts[place], size))};
  const auto differs = [&](const char* start, const char* next) {
    return static_cast<size_t>(next - start) != size;
  };
  if (local &&
      MayBeInPlace(compression_, index.stored[b + 1] - index.stored[b], raw) &&
      absl::c_adjacent_find(starts, differs) == starts.end())
    file_->MarkUniform(version, b, index.blocks());
  return absl::OkStatus();
}

absl::Status Chunk::ReadStock(const ChunkIndex& stock, size_t begin, size_t end,
                              BufferPool* pool, Elements* out) const {
  const BlockIndex& index = stock.index;
  const size_t size = index.raw[end] - index.raw[begin];
  TFSNAP_ASSIGN(out->buffers.emplace_back(), pool->Take(size));
  char* raw = out->buffers.back().get();
  const size_t stored = end < stock.marks.size() ? stock.marks[end].offset -
                                                       stock.marks[begin].offset
                                                 : size;
  TFSNAP_ASSIGN(ReadAt read, OpenForStreaming(path_, stored + kLeastRequest));
  TFSNAP_ASSIGN(
      size_t got,
      StockStream(compression_, read, stock.marks[begin]).Read(raw, size));
  return SplitElements({raw, got}, index.elements[end] - index.elements[begin],
                       components_, /*verify=*/true, &out->starts);
}

}  // namespace tfsnap
