// A libFuzzer target for each parser of stored bytes. The first byte of an
// input chooses the parser, unless TFSNAP_FUZZ_TARGET names one. Checksums are
// put right before parsing, or no mutation would get past them.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "core/format/block_index.h"
#include "core/format/codec.h"
#include "core/format/crc32c.h"
#include "core/format/envelope.h"
#include "core/format/iterator_state.h"
#include "core/format/manifest.h"
#include "core/order/random.h"
#include "core/format/record.h"
#include "core/format/slice_frame.h"
#include "core/format/stock_stream.h"
#include "core/format/tensor_wire.h"
#include "core/decode/fixed_layout.h"

namespace tfsnap {
namespace {

void Expect(bool holds) {
  if (!holds) std::abort();
}

std::string Record(std::string_view payload) {
  std::string record =
      std::string(kRecordHeader, 0) + std::string(payload) + "crc!";
  SealRecord(record.data(), payload.size());
  return record;
}

std::string Ragged(const std::vector<std::string>& parts) {
  std::string variant = absl::StrCat("\x0a\x13", kRaggedTypeName), proto;
  for (const std::string& part : parts) {
    variant += "\x1a" + std::string(1, part.size()) + part;
  }
  PutTensorHeader(21, {}, variant.size() + 1, &proto);
  return proto + std::string(1, variant.size()) + variant;
}

std::string Compress(Compression compression, std::string_view raw) {
  BlockEncoder encoder(compression);
  const std::string stored(*encoder.Encode(raw));
  return stored + std::string(*encoder.Finish());
}

void Records(std::string_view input) {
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
      return offset < input.size() ? input.copy(out, size, offset) : 0;
    };
    const auto scanned = ScanStock(Compression{codec}, 2, read, absl::OkStatus);
    if (!scanned.ok() || scanned->marks.empty()) continue;
    const Offsets& raw = scanned->index.raw;
    std::string last(raw.back() - raw[raw.size() - 2], 0);
    StockStream stream(Compression{codec}, read, scanned->marks.back());
    Expect(stream.Read(last.data(), last.size()).value_or(0) == last.size());
  }
}

void Blocks(std::string_view input) {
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
    Expect(DecodeBlock(compression, Compress(compression, input), true,
                       raw.data(), raw.size())
               .ok());
    Expect(input == std::string_view(raw.data(), raw.size()));
  }
}

// Decodes a batch of two rows, as the reader does.
void Batch(const ColumnSpec& spec, std::string_view first,
           std::string_view second) {
  static const auto pool = BufferPool::Shared();
  const Dims batch = {2};
  Column column(spec, batch, pool.get());
  if (column.Add(first).ok() &&
      (column.TryAdd(second) || column.Add(second).ok())) {
    Expect(column.Finish().value_or(tensorflow::Tensor(0)).IsInitialized());
  }
}

void Tensors(std::string_view input) {
  WireTensor tensor;
  WireRagged ragged;
  absl::InlinedVector<std::string_view, 4> strings;
  ParseTokens(input, &tensor);
  if (!ParseTensor(input, &tensor)) return;
  Expect(tensor.count >= 0 && tensor.count <= input.size());
  ParseRagged(tensor, &ragged);
  if (ParseStrings(tensor, &strings)) Expect(strings.size() == tensor.count);
  if (tensor.dtype == 0 || tensor.dtype > 23) return;  // No spec has these.
  // The second row is the same, or whatever follows a marker in the first.
  const size_t other = input.rfind("\x1a\x7f");
  const std::string_view second =
      other == input.npos ? input : input.substr(other + 2);
  for (const auto splits :
       {tensorflow::DT_INVALID, tensorflow::DT_INT32, tensorflow::DT_INT64}) {
    Batch({static_cast<tensorflow::DataType>(tensor.dtype), {}, splits}, input,
          second);
  }
}

struct ScratchSnapshot {
  ScratchSnapshot() {
    Expect(mkdtemp(root.data()));
    std::filesystem::create_directory(root + "/chunks");
  }
  ~ScratchSnapshot() { std::filesystem::remove_all(root); }

  std::string root = std::filesystem::temp_directory_path() / "fuzz-XXXXXX";
};

// Spoils a chunk and its index as the input says. What the read into place
// then accepts must be what the general reader finds there.
void Layouts(std::string_view input) {
  static const auto pool = BufferPool::Shared();
  static const ScratchSnapshot scratch;
  static const std::vector<ColumnSpec> specs = {
      {tensorflow::DT_UINT8, {-1, 3}}, {tensorflow::DT_UINT8, {-1, 2048}}};
  static const std::string element = [] {
    std::string records;
    for (const int64_t size : {3, 2048}) {
      std::string proto;
      PutTensorHeader(tensorflow::DT_UINT8, {size}, size, &proto);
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
    std::string stored = Compress(compression, raw);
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
  const Chunk file(std::make_shared<ChunkFolder>(
                       ChunkFolder{scratch.root, {"", compression, 2}}),
                   Commit{});
  Expect((std::ofstream(file.path()) << chunk << std::flush).good());
  std::vector<Column> columns;
  for (const auto& spec : specs) columns.emplace_back(spec, batch, pool.get());
  if (!FixedLayout::Of(specs, 1)->TryRead(file, index, first, batch[0],
                                          pool.get(), columns.data())) {
    Expect(input.find_first_not_of('\0') != input.npos);
    return;
  }
  const tensorflow::Tensor got[] = {*columns[0].Finish(), *columns[1].Finish()};
  const auto expect_row = [&](int64_t n, const char* record) {
    for (const tensorflow::Tensor& rows : got) {
      WireTensor wire;
      Expect(ParseTensor(NextPayload(&record), &wire));
      Expect(wire.content == rows.SubSlice(n).tensor_data());
    }
  };
  // A single element is checked by its own records, whatever lies around it.
  if (batch[0] == 1) return expect_row(0, element.data());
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

void Manifests(std::string_view input) {
  ParseManifest(input).IgnoreError();
  ParsePlan(Wrap("PL", input)).IgnoreError();
  const auto log = ParseLog(Wrap("LG", input));
  if (!log.ok()) return;
  std::string again(input.substr(0, 24));
  for (const Commit& commit : log->commits) again += commit.Encode();
  Expect(again == input);
}

void Checkpoints(std::string_view input) {
  const auto state = IteratorState::Parse(IteratorState::FieldsOf(input));
  if (!state.ok()) return;
  const std::string text = state->Encode();
  Expect(IteratorState::Parse(IteratorState::FieldsOf(text))->Encode() == text);
}

void Frames(std::string_view input) {
  if (input.size() < kFrameHeader) return;
  FrameHeader::Parse(input.data()).IgnoreError();
  const std::string_view body = input.substr(kFrameHeader);
  const auto entries = ParseEntries(
      {body.size(), Load<uint64_t>(&input[8]), Crc32c(body)}, body);
  if (entries.ok())
    Expect(FrameHeader::Parse(EncodeFrameStart(*entries).data()).ok());
}

constexpr struct {
  std::string_view name;
  void (*run)(std::string_view);
} kTargets[] = {{"records", Records},         {"blocks", Blocks},
                {"tensors", Tensors},         {"manifests", Manifests},
                {"checkpoints", Checkpoints}, {"frames", Frames},
                {"layouts", Layouts}};

}  // namespace

// Valid inputs to mutate, each behind the byte that chooses its parser.
std::vector<std::string> FuzzSeeds() {
  std::string tensor, splits, strings;
  PutTensorHeader(3, {2}, 8, &tensor);
  tensor += "12345678";
  PutTensorHeader(7, {1, 2}, 5, &strings);
  strings += "\x01\x02xyz";
  PutTensorHeader(3, {2}, 8, &splits);
  PutFixed<int64_t>(&splits, int64_t{2} << 32);
  const std::string ragged = Ragged({tensor});
  const std::string records = Record(tensor) + Record(ragged);
  IndexBuilder builder(1);
  builder.AddRecord(0, 5);
  builder.EndBlock(1, 40, 50, 7);
  const std::string index = builder.index().Encode();
  std::string manifest(20, 0);
  PutFixed<uint32_t>(&manifest, 1);
  manifest += Commit{1, 2, 3, 40, 50, 1}.Encode();

  std::vector<std::string> seeds;
  const auto add = [&](char target, std::string_view input) {
    seeds.push_back(target + std::string(input));
  };
  for (uint32_t codec = 0; codec < 4; ++codec) {
    add(0, Compress(Compression{codec}, records));
    add(1, Compress(Compression{codec}, std::string(200, 'a')));
  }
  add(1, *Unwrap("IX", index));
  builder.AddRecord(0, 9);
  builder.EndBlock(1, 40, 50, 7);
  uint32_t version = 2;
  add(1, *Unwrap("IX", builder.index().Encode(), &version));
  for (const auto& input :
       {tensor, strings, ragged, Ragged({splits, tensor}), Ragged({strings})})
    add(2, input);
  add(3, manifest);
  IteratorState state{"source 1,items", 1, "ab"};
  state.examples = 5;
  state.passes = {std::nullopt, StepPasses{1, 2, {-3}}};
  state.starts = {1, 2};
  add(4, state.Encode());
  state.changes = {{{{1, 2}}}, {{{0, 7, {1, 2}}}, 9}};
  add(4, state.Encode());
  add(5, EncodeFrameStart({{"v", 1, {{4, 1, 2}, {3, 0, -1}}, 9}}));
  for (const char fill : {0, 1, 5}) add(6, std::string(40, fill));
  return seeds;
}

}  // namespace tfsnap

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const only = std::getenv("TFSNAP_FUZZ_TARGET");
  if (size == 0) return 0;
  const auto& target = tfsnap::kTargets[data[0] % std::size(tfsnap::kTargets)];
  if (only && target.name != only) return -1;
  target.run({reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
