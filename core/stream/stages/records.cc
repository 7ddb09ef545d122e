// "records INTERLEAVING DEFLATED AHEAD KEY": the records of the TFRecord files
// that its input names, read with no index. AHEAD is the bytes of a request to
// a store. KEY is a tensor with a load key, which may name a cache.
#include "core/base/host.h"
#include "core/sources/record_files.h"
#include "core/stream/interleaving_stage.h"
#include "core/stream/view_source.h"

namespace tfsnap {

namespace {

// A position is an offset in the file, after any decompression.
class RecordReader : public InnerReader {
 public:
  RecordReader(std::string path, Compression compression, size_t ahead,
               std::shared_ptr<DiskCache> cache)
      : path_(std::make_shared<std::string>(std::move(path))) {
    const absl::StatusOr<ReadAt> read =
        OpenRecordFile(*path_, ahead, std::move(cache));
    if (read.ok()) in_.emplace(compression, *read);
    opened_ = read.status();
  }

  int64_t position() const override {
    return has_failed_ ? kEnded : in_ ? in_->offset() : 0;
  }

  absl::Status SkipTo(int64_t position) override {
    return Checked(in_ ? in_->SkipTo(position) : opened_);
  }

  absl::Status Read(bool many, InnerBlock* block) override {
    // It should still be in the processor's cache when it is checked.
    constexpr size_t kBlockBytes = 256 << 10;
    absl::StatusOr<Records> records = in_->Read(many ? kBlockBytes : 0);
    TFSNAP_TRY(Checked(records.status()));
    block->records = *std::move(records);
    block->file = path_;
    for (const absl::string_view payload : block->records.payloads)
      block->positions.push_back(block->positions.back() +
                                 WholeRecord(payload).size());
    return absl::OkStatus();
  }

 private:
  // As in stock, damage costs the rest of its file, and a missing file itself.
  absl::Status Checked(const absl::Status& status) {
    has_failed_ = !status.ok();
    const absl::Status named = InRecordFile(*path_, status);
    return absl::IsNotFound(named) ? named : FromReading(named);
  }

  const std::shared_ptr<const std::string> path_;
  std::optional<RecordStream> in_;
  absl::Status opened_;
  bool has_failed_ = false;
};

class RecordFiles : public InnerKind {
 public:
  explicit RecordFiles(Arguments& arguments)
      : compression_(arguments.Flag() ? Compression::kGzip
                                      : Compression::kNone),
        ahead_(arguments.Int(1, INT32_MAX)) {
    const Array key = arguments.ArrayInput();
    if (arguments.Check(key.dtype == DType::kString && key.shape.count() == 1))
      cache_ = CacheOf(std::string(host::StringAt(key.data, 0)));
  }

  int columns() const override { return 1; }

  absl::StatusOr<std::unique_ptr<InnerReader>> Open(Stage& input,
                                                    const Ref& outer) override {
    TFSNAP_ASSIGN(const Table table,
                  input.Compute({&outer, 1}, Request::All(1)));
    const Array name = table[0][0];
    if (name.dtype != DType::kString || name.shape.count() != 1)
      return InvalidArgument("The name of a TFRecord file must be one string.");
    return std::make_unique<RecordReader>(
        std::string(host::StringAt(name.data, 0)), compression_, ahead_,
        cache_);
  }

  absl::StatusOr<Table> ValuesOf(Refs refs, const Request& request) override {
    if (!request.wanted[0]) return Table(1);
    TFSNAP_ASSIGN(Array strings, NewArray(DType::kString, {SizeOf(refs)}));
    for (size_t i = 0; i < refs.size(); ++i)
      host::SetString(strings.data, i,
                      refs[i].As<InnerBlock>().records.payloads[refs[i].index]);
    return Table{Values(std::move(strings))};
  }

 private:
  const Compression compression_;
  const size_t ahead_;
  std::shared_ptr<DiskCache> cache_;
};

struct RecordsStage : InterleavingStage {
  explicit RecordsStage(Arguments& arguments)
      : InterleavingStage(arguments, "TFRecord files") {
    arguments.Check(input().columns() == 1);
    kind_ = std::make_unique<RecordFiles>(arguments);
  }
};

}  // namespace

TFSNAP_STAGE("records", RecordsStage);

}  // namespace tfsnap
