// Views: their lengths, their elements by index, and their chunks.
#include "binding/module.h"
#include "core/base/threads.h"
#include "core/format/record.h"
#include "core/stream/open_view.h"

namespace tfsnap {

namespace {

// The type's name, the shape, the name of any row splits' type, and whether it
// is sparse.
using NamedColumn = std::tuple<std::string, std::optional<std::vector<int64_t>>,
                               std::optional<std::string>, bool>;
using GivenLocation = std::tuple<std::string, std::string, bool, nb::bytes>;

std::shared_ptr<OpenView> OpenViewOf(std::vector<std::string> steps,
                                     const std::vector<GivenLocation>& given,
                                     const nb::list& tables,
                                     const std::vector<NamedColumn>& columns,
                                     std::optional<double> timeout) {
  std::vector<Location> locations;
  for (const auto& [path, load_key, wait, spec] : given)
    locations.push_back({path, load_key, wait, AsString(spec)});
  ViewSource source;
  source.steps = std::move(steps);
  source.open = OpenerOf(std::move(locations));
  source.timeout = AsDuration(timeout);
  for (const nb::handle table : tables) source.tables.push_back(AsArray(table));
  for (const auto& [dtype, shape, splits, sparse] : columns) {
    source.columns.push_back(
        {AsDType(dtype),
         shape ? PartialShape(Dims(shape->begin(), shape->end()))
               : PartialShape(),
         splits ? AsDType(*splits) : DType::kInvalid, sparse});
  }
  return InCore([&] { return OpenView::Of(std::move(source)); });
}

nb::list Gather(const OpenView& view, std::vector<int64_t> items,
                bool as_batch) {
  Arrays element;
  absl::Status status;
  InCore([&] {
    status = view.Gather(std::move(items), as_batch, NeverCancelled, &element);
    return absl::IsOutOfRange(status) ? absl::OkStatus() : status;
  });
  if (!status.ok())
    throw nb::index_error(std::string(status.message()).c_str());
  return AsValues(std::move(element));
}

nb::list DescribeChunks(const OpenView& view) {
  nb::list described;
  for (const Chunk* chunk : InCore([&] { return view.ListChunks(); }))
    described.append(nb::make_tuple(AsText(chunk->path()), chunk->elements()));
  return described;
}

absl::StatusOr<std::string> CompressionOf(const OpenView& view) {
  TFSNAP_ASSIGN(const std::vector<Chunk*> chunks, view.ListChunks());
  return chunks.empty() ? "" : chunks[0]->CompressionName();
}

nb::list VerifyChunks(const OpenView& view, size_t first, size_t count) {
  const std::vector<Chunk*> chunks = InCore([&] { return view.ListChunks(); });
  std::vector<absl::Status> verdicts(
      std::min(count, chunks.size() - std::min(first, chunks.size())));
  InCore([&] {
    return ParallelFor(verdicts.size(), [&](size_t i) {
      verdicts[i] = chunks[first + i]->Verify();
      return absl::IsCancelled(verdicts[i]) ? verdicts[i] : absl::OkStatus();
    });
  });
  nb::list problems;
  for (const absl::Status& verdict : verdicts) {
    if (!verdict.ok()) problems.append(AsText(verdict.message()));
  }
  return problems;
}

// The records of a data file's first elements, each element's together.
absl::StatusOr<std::vector<std::string>> FirstRecords(
    const std::string& path, const std::string& compression, int components,
    size_t most) {
  constexpr size_t kRequestBytes = 1 << 20;
  TFSNAP_ASSIGN(const Compression codec, ParseCompression(compression));
  TFSNAP_ASSIGN(const ReadAt read, OpenForStreaming(path, kRequestBytes));
  StockStream stream(codec, read, {});
  const auto read_more = [&](size_t size, std::string* out) {
    out->resize(out->size() + size);
    const auto got = stream.Read(out->data() + out->size() - size, size);
    return !got.ok() || *got == size ? got.status()
                                     : DataLoss("it is cut short");
  };
  std::vector<std::string> elements(most);
  for (std::string& records : elements) {
    for (int c = 0; c < components; ++c) {
      TFSNAP_TRY(read_more(kRecordHeader, &records));
      TFSNAP_ASSIGN(
          const uint64_t size,
          ParseRecordHeader(&records[records.size() - kRecordHeader]));
      TFSNAP_TRY(read_more(size + kRecordFooter, &records));
      TFSNAP_TRY(VerifyPayload(
          {&records[records.size() - kRecordFooter - size], size}));
    }
  }
  return elements;
}

}  // namespace

void DefineViews(nb::module_& module) {
  nb::class_<OpenView>(module, "View")
      .def("length",
           [](const OpenView& view) {
             return InCore(
                 [&] { return absl::StatusOr<int64_t>(view.Length()); });
           })
      .def("one",
           [](const OpenView& view, int64_t index) {
             return Gather(view, {index}, /*as_batch=*/false);
           })
      .def("many",
           [](const OpenView& view, nb::handle indices) {
             const Array given = ViewOf(indices);
             if (given.dtype != DType::kInt64)
               throw nb::type_error("Indices are int64.");
             return Gather(view,
                           {given.as<int64_t>(),
                            given.as<int64_t>() + given.shape.count()},
                           /*as_batch=*/true);
           })
      .def("chunks", DescribeChunks)
      .def("compression",
           [](const OpenView& view) {
             return InCore([&] { return CompressionOf(view); });
           })
      .def("verify", VerifyChunks);
  module.def("open_view", OpenViewOf, nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg().none());
  module.def("first_elements", [](const std::string& path,
                                  const std::string& compression,
                                  int components, size_t count) {
    nb::list elements;
    for (const std::string& records : InCore([&] {
           return InFile(path,
                         FirstRecords(path, compression, components, count));
         }))
      elements.append(DecodeElement(records));
    return elements;
  });
}

}  // namespace tfsnap
