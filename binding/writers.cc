// The writers of a save, on this process's threads.
#include <atomic>

#include "absl/cleanup/cleanup.h"
#include "binding/module.h"
#include "binding/sources.h"
#include "core/write/writer.h"

namespace tfsnap {

namespace {

// How a save runs a source.
struct Saving {
  std::shared_ptr<const Source> source;
  int64_t max_errors;
  bool compares_values;  // As for Attempt::Add.
};

// Reads one part after another, and leaves out the inputs that it may.
class PartReader {
 public:
  explicit PartReader(Saving saving) : saving_(std::move(saving)) {
    notes_.is_cut = true;
    notes_.max_errors = saving_.max_errors;
  }

  // `attempt` may be null.
  absl::Status Start(int64_t begin, int64_t end, Attempt* attempt) {
    Stop();
    notes_.Begin(attempt);
    position_ = begin;
    TFSNAP_ASSIGN(reader_, saving_.source->Open(begin, end, &notes_));
    return absl::OkStatus();
  }

  void Stop() {
    reader_.reset();
    notes_.Begin(nullptr);
  }

  absl::Status Next(IsCancelled is_cancelled, bool* end) {
    for (;;) {
      if (is_cancelled())
        return absl::CancelledError("The writer has stopped.");
      const absl::Status status = reader_->Next(is_cancelled, &element_, end);
      const int64_t position = position_++;
      if (status.ok()) return status;
      TFSNAP_TRY(notes_.failure());
      TFSNAP_TRY(notes_.Explain(notes_.Skip(status, position)));
    }
  }

  const EncodedElement& element() const { return element_; }
  PartNotes& notes() { return notes_; }

 private:
  const Saving saving_;
  PartNotes notes_;
  std::unique_ptr<SourceReader> reader_;
  EncodedElement element_;
  int64_t position_ = 0;
};

class SourceRunners : public PartRunners {
 public:
  explicit SourceRunners(Saving saving) : saving_(std::move(saving)) {}

  absl::StatusOr<std::unique_ptr<PartRunner>> New() override {
    return std::make_unique<Runner>(this);
  }
  void Cancel() override { is_cancelled_ = true; }

 private:
  class Runner : public PartRunner {
   public:
    explicit Runner(const SourceRunners* all)
        : all_(*all), reader_(all->saving_) {}

    absl::Status Run(const Task& task, Attempt* attempt) override {
      const absl::Cleanup stop = [this] { reader_.Stop(); };
      const auto is_cancelled = [this] { return all_.is_cancelled_.load(); };
      const bool has_helpers = all_.saving_.source->has_helpers();
      TFSNAP_TRY(reader_.Start(task.begin, task.end, attempt));
      for (bool end = false;;) {
        TFSNAP_TRY(reader_.Next(is_cancelled, &end));
        if (end) return attempt->Finish(/*source_ended=*/false);
        std::optional<int64_t> input;
        if (has_helpers) input = reader_.notes().input_number();
        TFSNAP_TRY(attempt->Add(reader_.element(), input,
                                all_.saving_.compares_values));
      }
    }

   private:
    const SourceRunners& all_;
    PartReader reader_;
  };

  const Saving saving_;
  std::atomic<bool> is_cancelled_{false};
};

using GivenTask = std::tuple<int64_t, int64_t, int64_t, int64_t, uint64_t>;

// One thread calls it.
class BoundWriter {
 public:
  BoundWriter(const Saving& saving, const std::string& staging,
              const std::string& compression, int threads, uint64_t job,
              std::vector<GivenTask> tasks)
      : job_(job), tasks_(std::move(tasks)) {
    writer_.emplace(
        Writer::Options{staging, Check(ParseCompression(compression)), threads,
                        /*is_worker=*/false},
        std::make_unique<SourceRunners>(saving));
  }

  // Its threads may be in Python, for a store.
  ~BoundWriter() {
    const Unlocked unlocked;
    writer_.reset();
  }

  nb::object Collect() {
    const auto next_task = [this]() -> absl::StatusOr<std::optional<Task>> {
      if (next_ == tasks_.size()) return std::nullopt;
      return std::apply([](auto... fields) { return Task{fields...}; },
                        tasks_[next_++]);
    };
    const auto receipts = InCore([&] { return writer_->Collect(next_task); });
    if (!receipts) return nb::none();
    nb::list encoded;
    for (const Receipt& receipt : *receipts)
      encoded.append(AsBytes(receipt.Encode(job_, /*writer=*/0)));
    return std::move(encoded);
  }

 private:
  const uint64_t job_;
  const std::vector<GivenTask> tasks_;
  size_t next_ = 0;
  ProcessBound<Writer> writer_;
};

// Gives Python the elements of some parts, as a writer would compute them.
class Sampler {
 public:
  explicit Sampler(const Saving& saving) {
    reader_.emplace(saving).notes().is_sample = true;
  }
  ~Sampler() {
    const Unlocked unlocked;
    reader_.reset();
  }

  void Start(int64_t begin, int64_t end, int64_t salt) {
    reader_->notes().salt = salt;
    InCore([&] { return reader_->Start(begin, end, nullptr); });
  }

  nb::object Next() {
    bool end = false;
    InCore([&] { return reader_->Next(NeverCancelled, &end); });
    if (end) return nb::none();
    return DecodeElement(reader_->element().bytes());
  }

 private:
  std::optional<PartReader> reader_;
};

// Gives Python all the elements of a source, outside a save.
class SourceIterator {
 public:
  explicit SourceIterator(std::shared_ptr<const Source> source)
      : source_(std::move(source)),
        reader_(Check(source_->Open(0, INT64_MAX, nullptr))) {}

  nb::object Next() {
    EncodedElement element;
    bool end = false;
    InCore([&]() -> absl::Status {
      TFSNAP_ASSIGN(const auto lock, LockInSteps(mu_));
      return reader_->Next(NeverCancelled, &element, &end);
    });
    if (end) return nb::none();
    return DecodeElement(element.bytes());
  }

 private:
  const std::shared_ptr<const Source> source_;
  std::timed_mutex mu_;
  const std::unique_ptr<SourceReader> reader_;
};

}  // namespace

void DefineWriters(nb::module_& module) {
  nb::class_<Source>(module, "Source");
  module.def("portion_source", [](const std::vector<nb::bytes>& command,
                                  const nb::bytes& job,
                                  const NamedLayout& layout, int64_t portions,
                                  int64_t seed, int64_t most_processes) {
    return PortionSource({AsHelperProgram(command, job), AsLayout(layout), seed,
                          /*salt=*/0, most_processes},
                         portions);
  });
  module.def(
      "memory_source",
      [](const nb::tuple& given, int64_t rows) {
        std::vector<Arrays> columns;
        for (const nb::handle parts : given) {
          Arrays& column = columns.emplace_back();
          for (const nb::handle part : parts) column.push_back(ViewOf(part));
        }
        return MemorySource(std::move(columns), rows);
      },
      nb::keep_alive<0, 1>());
  module.def("program_source", ProgramSource);

  nb::class_<Saving>(module, "Saving")
      .def(nb::init<std::shared_ptr<const Source>, int64_t, bool>());
  nb::class_<BoundWriter>(module, "Writer")
      .def(nb::init<const Saving&, const std::string&, const std::string&, int,
                    uint64_t, std::vector<GivenTask>>())
      .def("collect", &BoundWriter::Collect);
  nb::class_<Sampler>(module, "Sampler")
      .def(nb::init<const Saving&>())
      .def("start", &Sampler::Start)
      .def("next", &Sampler::Next);
  nb::class_<SourceIterator>(module, "SourceIterator")
      .def(nb::init<std::shared_ptr<const Source>>())
      .def("next", &SourceIterator::Next);
}

}  // namespace tfsnap
