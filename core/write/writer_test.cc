#include "core/write/writer.h"

#include <map>

#include "core/base/files.h"
#include "core/testing/arrays.h"
#include "core/testing/checks.h"
#include "core/testing/snapshots.h"
#include "core/testing/test_host.h"

namespace tfsnap {
namespace {

// Its elements are the NumberedRows of a task's range. The range from -1 fails,
// and that from -2 gives one row and then waits to be cancelled.
class FakeRunners : public PartRunners {
  struct Runner : PartRunner {
    explicit Runner(const std::atomic<bool>& cancelled)
        : cancelled(cancelled) {}

    absl::Status Run(const Task& task, Attempt* attempt) override {
      if (task.begin == -1) return absl::NotFoundError("no input");
      EncodedElement element;
      for (int64_t id = std::max<int64_t>(task.begin, 0); id < task.end; ++id) {
        TFSNAP_TRY(element.Encode(NumberedRow(id)));
        TFSNAP_TRY(attempt->Add(element, std::nullopt, false));
      }
      while (task.begin == -2 && !cancelled)
        absl::SleepFor(absl::Milliseconds(1));
      return cancelled ? absl::CancelledError() : attempt->Finish(false);
    }

    const std::atomic<bool>& cancelled;
  };

  absl::StatusOr<std::unique_ptr<PartRunner>> New() override {
    return std::make_unique<Runner>(cancelled_);
  }
  void Cancel() override { cancelled_ = true; }

  std::atomic<bool> cancelled_{false};
};

class OneWriter : public testing::Test {
 protected:
  OneWriter() {
    PutFile(staging_ / "open", "");
    writer_.emplace(Writer::Options{staging_.path(), Compression::kNone,
                                    /*threads=*/4, /*is_worker=*/false},
                    std::make_unique<FakeRunners>());
  }

  // The next receipt that is no heartbeat, or nothing at the end.
  std::optional<Receipt> NextReceipt() {
    while (receipts_.empty()) {
      const auto some = Must(writer_->Collect([&]() -> std::optional<Task> {
        if (taken_ == tasks_.size()) return std::nullopt;
        return tasks_[taken_++];
      }));
      if (!some) return std::nullopt;
      for (const Receipt& receipt : *some) {
        if (receipt.kind != Receipt::kAlive) receipts_.push_back(receipt);
      }
    }
    const Receipt next = receipts_.front();
    receipts_.pop_front();
    return next;
  }

  const ScratchFolder staging_{Medium::kStore};
  std::optional<Writer> writer_;
  std::vector<Task> tasks_;
  size_t taken_ = 0;
  std::deque<Receipt> receipts_;
};

TEST_F(OneWriter, StagesEachPartWhole) {
  for (int part = 0; part < 12; ++part)
    tasks_.push_back({part, 50 * part, 50 * (part + 1), 0, 0});
  std::vector<std::string> parts(12);
  Ints ended;
  while (const auto receipt = NextReceipt()) {
    ASSERT_EQ(receipt->kind, Receipt::kStaged);
    const Commit& commit = receipt->commit;
    if (commit.elements)
      parts[commit.part] += Must(ReadFile(staging_ / receipt->text + ".data"));
    if (commit.flags & Commit::kEndsPart) ended.push_back(commit.part);
  }
  EXPECT_EQ(Sorted(ended), Range(0, 12));
  for (const Task& task : tasks_)
    EXPECT_TRUE(parts[task.part] ==
                RecordsOf(NumberedRows(task.begin, task.end)));
}

TEST_F(OneWriter, ReportsAPartsError) {
  tasks_ = {{3, -1, 0, 0, 0}};
  const Receipt receipt = NextReceipt().value();
  EXPECT_EQ(receipt.kind, Receipt::kFailed);
  EXPECT_EQ(receipt.commit.part, 3u);
  EXPECT_EQ(Code(receipt.error_code), Code::kNotFound);
  EXPECT_EQ(receipt.text, "no input");
  EXPECT_FALSE(NextReceipt());
}

TEST_F(OneWriter, StagesWhatAStuckPartHasAndStopsWhenStagingCloses) {
  tasks_ = {{0, -2, 1, 0, 0}};
  const Commit commit = NextReceipt().value().commit;
  EXPECT_EQ(commit.elements, 1);
  EXPECT_EQ(commit.flags, 0u);
  DeleteFile(staging_ / "open");
  EXPECT_FALSE(NextReceipt());
}

}  // namespace
}  // namespace tfsnap
