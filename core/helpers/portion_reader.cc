#include "core/helpers/portion_reader.h"

#include "core/base/host_limits.h"
#include "core/base/log.h"
#include "core/base/process.h"

namespace tfsnap {

PortionReader::PortionReader(Options options, PartNotes* notes)
    : options_(std::move(options)),
      notes_(notes),
      is_cut_(notes && notes->is_cut) {
  if (options_.seed == 0) options_.seed = RandomNumber();
  if (notes_) options_.salt += notes_->salt;
  if (is_cut_) pool_ = TakeIdlePool();
  if (pool_) return;
  int64_t width = is_cut_ ? 1 : UsableCores();
  if (options_.most_processes > 0)
    width = std::min(width, options_.most_processes);
  pool_ = std::make_shared<HelperPool>(options_.program, width);
}

PortionReader::~PortionReader() {
  if (!is_cut_) return;
  pool_->Clear();
  std::lock_guard lock(notes_->helpers_mu);
  notes_->helpers.push_back(std::move(pool_));
}

std::shared_ptr<HelperPool> PortionReader::TakeIdlePool() {
  std::lock_guard lock(notes_->helpers_mu);
  auto& idle = notes_->helpers;
  for (auto each = idle.begin(); each != idle.end(); ++each) {
    auto pool = std::static_pointer_cast<HelperPool>(*each);
    if (!pool->Runs(options_.program.job)) continue;
    idle.erase(each);
    return pool;
  }
  return nullptr;
}

absl::Status PortionReader::Next(NextPortion next_portion,
                                 IsCancelled is_cancelled, Arrays* element,
                                 bool* end) {
  if (rows_.empty()) TFSNAP_TRY(AwaitRows(next_portion, is_cancelled));
  *end = rows_.empty();
  if (*end) return absl::OkStatus();
  TFSNAP_ASSIGN(const int64_t number, rows_.Next(element));
  if (notes_) notes_->Took(rows_.kind_of_input(), number);
  return absl::OkStatus();
}

void PortionReader::GiveUp() {
  pool_->Clear();
  has_all_portions_ = true;
}

absl::Status PortionReader::AwaitRows(NextPortion next_portion,
                                      IsCancelled is_cancelled) {
  if (made_in_ != ForkCount())
    return FailedPrecondition(
        "This iterator was made before a fork. Make a new iterator.");
  const InBackground background(notes_ && !notes_->is_sample);
  CtrlC ctrl_c;
  while (rows_.empty()) {
    while (!has_all_portions_ && pool_->HasRoom()) {
      TFSNAP_ASSIGN(const std::optional<int64_t> portion, next_portion());
      if (portion) pool_->Add(*portion, options_.seed, options_.salt);
      has_all_portions_ = !portion;
    }
    if (pool_->empty()) break;
    if (std::optional<HelperMessage> message = pool_->Next()) {
      if (notes_) notes_->NoteWork();
      TFSNAP_TRY(Take(*std::move(message)));
      continue;
    }
    if (notes_ && pool_->HasWorked()) notes_->NoteWork();
    TFSNAP_TRY(ctrl_c.Check());
    if (is_cancelled()) {
      GiveUp();
      return absl::CancelledError("The iterator was cancelled.");
    }
  }
  return absl::OkStatus();
}

absl::Status PortionReader::Take(HelperMessage message) {
  ByteReader in(message.body());
  if (message.head.kind == HelperMessage::kRows) {
    return rows_.Open(std::move(message), options_.layout);
  }
  if (message.head.kind == HelperMessage::kBadInput) {
    const absl::string_view input = in.Bytes(in.Fixed<int64_t>());
    if (notes_) notes_->Took(std::make_shared<std::string>(input), -1);
    return InvalidArgument(input, ": ", in.rest());
  }
  if (message.head.kind != HelperMessage::kFailure) return absl::OkStatus();
  const auto code = static_cast<absl::StatusCode>(in.Fixed<int64_t>());
  const absl::Status failure(code, in.rest());
  // The rest of the portion is lost, and `ignore_errors` would hide that.
  if (notes_) {
    notes_->Fail(failure);
    GiveUp();
  } else {
    Log(Severity::kError) << failure.message().substr(
        0, failure.message().find('\n'));
  }
  return failure;
}

}  // namespace tfsnap
