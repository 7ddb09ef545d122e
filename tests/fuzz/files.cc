// The targets for whole files, and for the framing within them.
#include <algorithm>

#include "core/base/size_of.h"
#include "core/decode/fixed_layout.h"
#include "core/format/block_index.h"
#include "core/format/codec.h"
#include "core/format/crc32c.h"
#include "core/format/envelope.h"
#include "core/format/iterator_state.h"
#include "core/format/manifest.h"
#include "core/format/record.h"
#include "core/format/record_index.h"
#include "core/format/record_stream.h"
#include "core/format/slice_frame.h"
#include "core/format/stock_files.h"
#include "core/format/stock_stream.h"
#include "core/order/random.h"
#include "core/testing/must.h"
#include "core/testing/snapshots.h"
#include "core/testing/test_host.h"
#include "tests/fuzz/targets.h"

namespace tfsnap {
namespace {

using std::string_literals::operator""s;

std::string Record(absl::string_view payload) {
  std::string record =
      std::string(kRecordHeader, 0) + std::string(payload) + "crc!";
  SealRecord(record.data(), payload.size());
  return record;
}

void ChunkFiles(absl::string_view input) {
  std::vector<const char*> starts;
  for (const bool verify : {false, true}) {
    starts.clear();
    if (SplitElements(input, 1, 2, verify, &starts).ok()) {
      NextPayload(&starts[0]);
      NextPayload(&starts[0]);
      Expect(starts[0] == input.end());
    }
  }
  for (uint32_t codec = 0; codec < 3; ++codec) {
    const ReadAt read = [&](int64_t offset, size_t size, char* out) {
      return offset < SizeOf(input) ? input.copy(out, size, offset) : 0;
    };
    const auto scanned = ScanStock(Compression{codec}, 2, read, absl::OkStatus);
    if (!scanned.ok() || scanned->marks.empty()) continue;
    const Offsets& raw = scanned->index.raw;
    std::string last(raw.back() - raw[raw.size() - 2], 0);
    StockStream stream(Compression{codec}, read, scanned->marks.back());
    Expect(stream.Read(last.data(), last.size()).value_or(0) == last.size());
  }
}

// What is indexed must be what is read, and any record can be sought.
void RecordFiles(absl::string_view input) {
  ParseRecordSummary(Wrap("RI", input)).IgnoreError();
  const ReadAt read = [&](int64_t offset, size_t size, char* out) {
    return offset < SizeOf(input) ? input.copy(out, size, offset) : 0;
  };
  const auto index =
      IndexRecords(read, [](int64_t) { return absl::OkStatus(); });
  for (const auto compression : {Compression::kNone, Compression::kGzip}) {
    RecordStream stream(compression, read);
    int64_t count = 0, last = 0;
    absl::StatusOr<Records> records;
    for (int64_t at = 0;
         (records = stream.Read(1)).ok() && !records->payloads.empty();
         at = stream.offset())
      count += records->payloads.size(), last = at;
    if (compression == Compression::kNone) {
      Expect(records.ok() == index.ok());
      Expect(!index.ok() || Must(ParseRecordSummary(*index)).elements == count);
    }
    RecordStream again(compression, read);
    Expect(count == 0 || (again.SkipTo(last).ok() && again.Read(1).ok()));
  }
}

void Blocks(absl::string_view input) {
  BlockIndex::Parse(input).IgnoreError();
  for (const uint32_t version : {1, 2}) {
    const auto index = BlockIndex::Parse(Wrap("IX", input, version));
    if (!index.ok()) continue;
    const auto again = BlockIndex::Parse(index->Encode());
    Expect(again->raw == index->raw && again->lengths == index->lengths);
  }
  for (uint32_t codec = 1; codec < 4 && !input.empty(); ++codec) {
    const Compression compression{codec};
    std::vector<char> raw(static_cast<uint8_t>(input.back()) + 1);
    RawInPlace(compression, input);
    DecodeBlock(compression, input, true, raw.data(), raw.size()).IgnoreError();
    raw.resize(input.size());
    Expect(DecodeBlock(compression, Compressed(compression, input), true,
                       raw.data(), raw.size())
               .ok());
    Expect(input == absl::string_view(raw.data(), raw.size()));
  }
}

// Spoils a chunk and its index as the input says. What the read into place
// then accepts must be what the general reader finds there.
void Layouts(absl::string_view input) {
  static const auto pool = BufferPool::Shared();
  static const ScratchFolder scratch;
  static const std::vector<ColumnSpec> specs = {
      {DType::kUint8, PartialShape(Dims{-1, 3})},
      {DType::kUint8, PartialShape(Dims{-1, 2048})}};
  static const std::string element = [] {
    std::string records;
    for (const int64_t size : {3, 2048}) {
      std::string proto;
      PutTensorHeader(DType::kUint8, {size}, size, &proto);
      for (int i = 0; i < size; ++i) proto.push_back(Scramble(i));
      records += Record(proto);
    }
    return records;
  }();
  ByteReader in(input);
  const auto next = [&] { return in.Fixed<uint8_t>(); };
  const Compression compression{next() % 2u};
  IndexBuilder builder(0);
  std::string chunk;
  for (int blocks = 1 + next() % 3; blocks > 0; --blocks) {
    std::string raw;
    const int elements = 1 + next() % 3;
    for (int i = 0; i < elements; ++i) raw += element;
    // Keeps snappy from finding the elements alike.
    for (size_t i = element.size(); i < raw.size(); ++i) {
      if (i % element.size() > 64) raw[i] = Scramble(i);
    }
    std::string stored = Compressed(compression, raw);
    for (int edits = next() % 4; edits > 0; --edits) {
      const size_t at = in.Fixed<uint16_t>() % stored.size();
      stored[at] ^= next();
    }
    stored.append(next() / 250, 0);
    builder.EndBlock(elements + next() / 250, stored.size(),
                     raw.size() + next() / 250 * element.size(),
                     Crc32c(stored));
    chunk += stored;
  }
  const BlockIndex& index = builder.index();
  const int64_t first = next() % index.elements.back();
  const Dims batch = {1 + next() % (index.elements.back() - first)};
  const Chunk file(std::make_shared<ChunkFolder>(ChunkFolder{
                       scratch.path(), {"", compression, 2}, nullptr}),
                   Commit{});
  PutFile(file.path(), chunk);
  std::vector<Column> columns;
  for (const auto& spec : specs) columns.emplace_back(spec, batch, pool.get());
  if (!FixedLayout::Of(specs, 1)->TryRead(file, index, first, batch[0],
                                          pool.get(), columns.data())) {
    Expect(input.find_first_not_of('\0') != input.npos);
    return;
  }
  const Array got[] = {*columns[0].Finish(), *columns[1].Finish()};
  const auto expect_row = [&](int64_t n, const char* record) {
    for (const Array& rows : got) {
      WireTensor wire;
      Expect(ParseTensor(NextPayload(&record), &wire));
      Expect(wire.content == rows.Row(n).plain());
    }
  };
  for (int64_t n = 0; n < batch[0]; ++n) {
    const size_t b = FindBlock(index.elements, first + n);
    const auto raw = RawInPlace(
        compression,
        {&chunk[index.stored[b]],
         static_cast<size_t>(index.stored[b + 1] - index.stored[b])});
    std::vector<const char*> starts;
    Expect(SplitElements(*raw, index.elements[b + 1] - index.elements[b], 2,
                         false, &starts)
               .ok());
    expect_row(n, starts[first + n - index.elements[b]]);
  }
}

void Manifests(absl::string_view input) {
  ParseManifest(input).IgnoreError();
  ParsePlan(Wrap("PL", input)).IgnoreError();
  const auto log = ParseLog(Wrap("LG", input));
  if (!log.ok()) return;
  std::string again(input.substr(0, 24));
  for (const Commit& commit : log->commits) again += commit.Encode();
  Expect(again == input);
}

void Checkpoints(absl::string_view input) {
  const auto state = IteratorState::Parse(IteratorState::FieldsOf(input));
  if (!state.ok()) return;
  const std::string text = state->Encode();
  Expect(IteratorState::Parse(IteratorState::FieldsOf(text))->Encode() == text);
}

void Frames(absl::string_view input) {
  if (input.size() < kFrameHeader) return;
  FrameHeader::Parse(input.data()).IgnoreError();
  const absl::string_view body = input.substr(kFrameHeader);
  const auto entries = ParseEntries(
      {body.size(), Load<uint64_t>(&input[8]), Crc32c(body)}, body);
  if (entries.ok())
    Expect(FrameHeader::Parse(EncodeFrameStart(*entries).data()).ok());
}

void StockFiles(absl::string_view input) {
  if (const auto outline = OutlineOfSpec(input))
    Expect(*outline == "_" ||
           (outline->front() == '(' && outline->back() == ')'));
  if (const auto metadata = SavedMetadata::Parse(input))
    Expect(!metadata->run_id.empty() && metadata->components <= SizeOf(input));
  Expect(!ParseSaveError(input).ok());
}

std::vector<std::string> InEachCodec(absl::string_view raw) {
  std::vector<std::string> seeds;
  for (uint32_t codec = 0; codec < 4; ++codec)
    seeds.push_back(Compressed(Compression{codec}, raw));
  return seeds;
}

std::vector<std::string> BlockSeeds() {
  std::vector<std::string> seeds = InEachCodec(std::string(200, 'a'));
  IndexBuilder builder(1);
  for (const int64_t tokens : {5, 9}) {  // The second makes it version 2.
    builder.AddRecord(0, tokens);
    builder.EndBlock(1, 40, 50, 7);
    uint32_t version = 2;
    seeds.emplace_back(Must(Unwrap("IX", builder.index().Encode(), &version)));
  }
  return seeds;
}

std::vector<std::string> StateSeeds() {
  IteratorState state;
  state.view = "source 1,items";
  state.examples = 5;
  state.passes = {std::nullopt, StepPasses{1, 2, {-3}}};
  state.starts = {1, 2};
  const std::string plain = state.Encode();
  state.changes = {{{{1, 2}}}, {{{0, 7, {1, 2}}}, 9}};
  const std::string grown = state.Encode();
  state.members = {{{"a", 3, 4}, {"b", 5, 6}}};
  state.changes.lists[0][0].members = {{"c", 1, 2, 3}};
  return {plain, grown, state.Encode()};
}

}  // namespace

std::vector<FuzzTarget> FileTargets() {
  std::string manifest(20, 0);
  PutFixed<uint32_t>(&manifest, 1);
  manifest += Commit{1, 2, 3, 40, 50, 1}.Encode();
  return {
      {"records", ChunkFiles, InEachCodec(RecordsOf({NumberedRow(2)})), 300},
      {"record_files", RecordFiles, InEachCodec(Record("one") + Record("")),
       200},
      {"blocks", Blocks, BlockSeeds(), 200},
      {"layouts",
       Layouts,
       {std::string(40, 0), std::string(40, 1), std::string(40, 5)},
       200},
      {"manifests", Manifests, {manifest}},
      {"checkpoints", Checkpoints, StateSeeds(), 500},
      {"frames",
       Frames,
       {EncodeFrameStart({{"v", 1, {{4, 1, 2}, {3, 0, -1}}, 9}})}},
      {"stock_files",
       StockFiles,
       // A dict with a tuple, a named tuple, a save's metadata and an error.
       {"\xaa\x03\x0c\x0a\x0a\x0a\x01x\x12\x05\xa2\x03\x02\x0a\x00"s,
        "\xb2\x03\x05\x12\x03\x0a\x01x",
        "\x12\x03run\x20\x02\x2a\x02\x09\x07\x30\x0c\xc0\x3e\x01",
        "code: ABORTED\nmessage: \"a \\\"b\\\"\\303\"\n"}}};
}

}  // namespace tfsnap
