#include "binding/sources.h"

#include <atomic>

#include "core/write/rows_in_memory.h"

namespace tfsnap {

namespace {

class Portions : public Source {
 public:
  Portions(PortionReader::Options options, int64_t count)
      : options_(std::move(options)), count_(count) {}

  absl::StatusOr<std::unique_ptr<SourceReader>> Open(
      int64_t begin, int64_t end, PartNotes* notes) const override {
    PortionReader::Options options = options_;
    // Each further pass draws other random numbers.
    if (!notes) options.salt = passes_++;
    return std::make_unique<Reader>(std::move(options), notes, begin,
                                    std::min(end, count_));
  }
  bool has_helpers() const override { return true; }

 private:
  class Reader : public SourceReader {
   public:
    Reader(PortionReader::Options options, PartNotes* notes, int64_t begin,
           int64_t end)
        : portions_(std::move(options), notes), next_(begin), end_(end) {}

    absl::Status Next(IsCancelled is_cancelled, EncodedElement* element,
                      bool* end) override {
      const auto next_portion =
          [this]() -> absl::StatusOr<std::optional<int64_t>> {
        return next_ < end_ ? std::optional(next_++) : std::nullopt;
      };
      arrays_.clear();
      TFSNAP_TRY(portions_.Next(next_portion, is_cancelled, &arrays_, end));
      return element->Encode(arrays_);
    }

   private:
    PortionReader portions_;
    int64_t next_;
    const int64_t end_;
    Arrays arrays_;
  };

  const PortionReader::Options options_;
  const int64_t count_;
  mutable std::atomic<int64_t> passes_{0};
};

class Rows : public Source {
 public:
  Rows(std::vector<Arrays> columns, int64_t count)
      : columns_(std::move(columns)), count_(count) {}

  absl::StatusOr<std::unique_ptr<SourceReader>> Open(
      int64_t begin, int64_t end, PartNotes*) const override {
    return std::make_unique<Reader>(columns_, begin, std::min(end, count_));
  }

 private:
  class Reader : public SourceReader {
   public:
    Reader(std::vector<Arrays> columns, int64_t begin, int64_t end)
        : rows_(std::move(columns)), next_(begin), end_(end) {}

    absl::Status Next(IsCancelled, EncodedElement* element,
                      bool* end) override {
      *end = next_ >= end_;
      return *end ? absl::OkStatus() : rows_.Encode(next_++, element);
    }

   private:
    RowsInMemory rows_;
    int64_t next_;
    const int64_t end_;
  };

  const std::vector<Arrays> columns_;
  const int64_t count_;
};

class ProgramElements : public Source {
 public:
  explicit ProgramElements(std::shared_ptr<const BoundProgram> program)
      : program_(std::move(program)) {}

  absl::StatusOr<std::unique_ptr<SourceReader>> Open(
      int64_t begin, int64_t end, PartNotes*) const override {
    TFSNAP_ASSIGN(auto run, CreateRun(program_));
    run->Start();
    if (begin > 0 || end < kEndless) {
      if (!run->stream().sole_view())
        return InvalidArgument("This dataset cannot be saved in parts.");
      run->SeekItems(run->stream().sole_view()->pass(), begin,
                     std::min(end, kEndless));
    }
    return std::make_unique<Reader>(std::move(run));
  }

 private:
  class Reader : public SourceReader {
   public:
    explicit Reader(std::shared_ptr<Run> run) : run_(std::move(run)) {}

    absl::Status Next(IsCancelled is_cancelled, EncodedElement* element,
                      bool* end) override {
      Arrays arrays;
      TFSNAP_TRY(run_->Next(is_cancelled, &arrays, end));
      return element->Encode(arrays);
    }

   private:
    const std::shared_ptr<Run> run_;
  };

  const std::shared_ptr<const BoundProgram> program_;
};

}  // namespace

std::shared_ptr<Source> PortionSource(PortionReader::Options options,
                                      int64_t portions) {
  return std::make_shared<Portions>(std::move(options), portions);
}

std::shared_ptr<Source> MemorySource(std::vector<Arrays> columns,
                                     int64_t rows) {
  return std::make_shared<Rows>(std::move(columns), rows);
}

std::shared_ptr<Source> ProgramSource(
    std::shared_ptr<const BoundProgram> program) {
  return std::make_shared<ProgramElements>(std::move(program));
}

}  // namespace tfsnap
