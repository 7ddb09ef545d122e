// The targets for the values in a record, and in a helper's message.
#include <algorithm>

#include "core/base/host.h"
#include "core/base/ragged.h"
#include "core/base/size_of.h"
#include "core/decode/column.h"
#include "core/format/proto_wire.h"
#include "core/format/tensor_values.h"
#include "core/helpers/rows.h"
#include "core/standalone/reshaping.h"
#include "core/standalone/variant.h"
#include "core/testing/arrays.h"
#include "core/testing/must.h"
#include "tests/fuzz/targets.h"

namespace tfsnap {
namespace {

// Decodes a batch of two rows, as the reader does.
void Batch(const ColumnSpec& spec, absl::string_view first,
           absl::string_view second) {
  static const auto pool = BufferPool::Shared();
  const Dims batch = {2};
  Column column(spec, batch, pool.get());
  if (column.Add(first).ok() &&
      (column.TryAdd(second) || column.Add(second).ok())) {
    const auto array = column.Finish();
    Expect(!array.ok() || FromPayload(PayloadOf(*array)).ok());
  }
}

void Tensors(absl::string_view input) {
  WireTensor tensor;
  WireRagged ragged;
  absl::InlinedVector<absl::string_view, 4> strings;
  ParseTokens(input, &tensor);
  if (WireVector vector; ParseRaggedVector(input, &vector)) {
    Expect(ParseTensor(input, &tensor) && ParseRagged(tensor, &ragged) &&
           ragged.size() == 1 && ragged[0].dtype == vector.dtype &&
           ragged[0].dims == Dims{vector.count} &&
           ragged[0].content == vector.values);
  }
  if (!ParseTensor(input, &tensor)) return;
  Expect(tensor.count >= 0 && tensor.count <= SizeOf(input));
  ParseRagged(tensor, &ragged);
  if (ParseStrings(tensor, &strings)) Expect(SizeOf(strings) == tensor.count);
  if (!ValueBytes(tensor.dtype)) return;  // No spec has these.
  // The second row is the same, or whatever follows a marker in the first.
  const size_t other = input.rfind("\x1a\x7f");
  const absl::string_view second =
      other == input.npos ? input : input.substr(other + 2);
  for (const DType splits : {DType::kInvalid, DType::kInt32, DType::kInt64})
    Batch({tensor.dtype, {}, splits}, input, second);
  Batch({tensor.dtype, {}, DType::kInvalid, /*sparse=*/true}, input, second);
}

// However its values are spelled, an array survives being written again.
void Decoded(absl::string_view input) {
  const auto array = FromPayload(input);
  if (array.ok())
    Expect(Show(Must(FromPayload(PayloadOf(*array)))) == Show(*array));
}

// A sparse batch says how many rows it has, and empty ones take no bytes. The
// lack of memory for those is an error that the run reports.
bool HasManyRows(const Array& variants) {
  if (variants.shape != Shape{3}) return false;
  const Array& shape = variants.as<Variant>()[2]->parts[0];
  return shape.dtype == DType::kInt64 && shape.shape.count() > 0 &&
         shape.as<int64_t>()[0] > 1000;
}

void Variants(absl::string_view input) {
  const auto array = FromPayload(input);
  if (!array.ok() || array->dtype != DType::kVariant || HasManyRows(*array))
    return;
  for (const char* letter : {"d", "r", "s"}) {
    Function::Call call;
    call.arguments = {*array};
    Reshaping(letter).Run({&call, 1});
    if (call.status.ok()) Expect(FromPayload(PayloadOf(call.results[0])).ok());
  }
  Arrays parts, row;
  if (!array->shape.empty() || !host::RaggedParts(*array, &parts)) return;
  for (int64_t i = 0; RaggedRow(parts, i, &row).ok(); ++i) {
    Expect(row.size() == parts.size() - 1);
    Must(row.back().Whole());
  }
}

void Rows(absl::string_view input) {
  static const SentRows::Layout layout = {{DType::kString, 1},
                                          {DType::kInt64, 2, 1}};
  HelperMessage message{{HelperMessage::kRows, SizeOf(input)},
                        std::make_unique<char[]>(input.size())};
  input.copy(message.bytes.get(), input.size());
  SentRows rows;
  absl::Status status = rows.Open(std::move(message), layout);
  while (status.ok() && !rows.empty()) {
    Arrays element;
    status = rows.Next(&element).status();
    if (!status.ok()) break;
    Expect(element.size() == 2 && element[0].shape.rank() == 1);
    for (const Array& array : element) Must(FromPayload(PayloadOf(array)));
  }
}

std::string Typed(DType dtype, int field, absl::string_view values) {
  std::string proto;
  PutTensorHeader(dtype, {3}, 0, &proto);
  PutField(field, values, &proto);
  return proto;
}

std::string RowsSeed() {
  const auto bytes = [](const Ints& values) {
    return std::string(Vector(values).plain());
  };
  std::string body;
  for (const std::string& piece :
       std::vector<std::string>{"item", bytes({4}),                //
                                bytes({2}), bytes({1, 2}), "abc",  //
                                bytes({2, 1}), "", bytes({5, 6}),  //
                                bytes({2}), "", bytes({0, 2})}) {
    PutFixed<uint64_t>(&body, piece.size());
    body += piece;
  }
  return body;
}

}  // namespace

std::vector<FuzzTarget> ValueTargets() {
  const auto ragged = [](Arrays parts) {
    return PayloadOf(Must(host::RaggedVariant(std::move(parts))));
  };
  const std::string numbers = PayloadOf(Vector({1, 2})),
                    strings = PayloadOf(Strings({"x", "yz"}));
  const std::vector<std::string> variants = {
      ragged({Vector({1, 2})}),
      ragged({Vector({0, 1, 2}), Vector({0, 0, 2}), Strings({"x", "yz"})}),
      PayloadOf(Must(host::SparseVariants({Int64Array({0, 1, 1, 0}, {2, 2}),
                                           Vector({5, 6}), Vector({2, 2})})))};
  return {
      {"tensors",
       Tensors,
       {numbers, strings, variants[0], variants[1], variants[2]},
       500},
      {"values",
       Decoded,
       {numbers, strings, variants[1], Typed(DType::kInt64, 10, "\x01\x81\x01"),
        Typed(DType::kFloat32, 5, "abcdefgh"), Typed(DType::kBool, 11, "\x02"),
        Typed(DType::kString, 8, "text")},
       1000},
      {"variants", Variants, variants, 1000},
      {"rows", Rows, {RowsSeed()}}};
}

}  // namespace tfsnap
