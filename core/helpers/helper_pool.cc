#include "core/helpers/helper_pool.h"

#include "core/base/coding.h"
#include "core/base/log.h"

namespace tfsnap {
namespace {

// How far a portion's helper may get ahead of the consumer.
constexpr int64_t kMostBytesHeld = 32 << 20;
constexpr int kMostDeaths = 3;
constexpr int kMomentMs = 50;

}  // namespace

bool HelperPool::HasRoom() const {
  if (width_ == 1) return portions_.empty();
  const auto is_running = [](const Portion& p) { return p.helper != nullptr; };
  return portions_.size() < 2 * width_ &&
         static_cast<size_t>(absl::c_count_if(portions_, is_running)) < width_;
}

void HelperPool::Add(int64_t portion, int64_t seed, int64_t salt) {
  portions_.emplace_back().request = {portion, seed, salt, {}, false};
  Assign(&portions_.back());
}

void HelperPool::Assign(Portion* portion) {
  if (idle_.empty()) {
    auto started = Helper::Start(program_);
    if (!started.ok()) return Fail(portion, started.status());
    idle_.push_back(*std::move(started));
  }
  portion->helper = std::move(idle_.back());
  idle_.pop_back();
  std::string request;
  PutFixed(&request, portion->request);
  portion->helper->Ask(std::move(request));
}

void HelperPool::Fail(Portion* portion, const absl::Status& error) {
  std::string body;
  PutFixed(&body, int64_t{error.raw_code()});
  absl::StrAppend(&body, error.message());
  HelperMessage message{{HelperMessage::kFailure, int64_t(body.size())},
                        std::make_unique<char[]>(body.size())};
  body.copy(message.bytes.get(), body.size());
  portion->messages.push_back(std::move(message));
  portion->helper.reset();
}

void HelperPool::Replace(Portion* portion) {
  const std::string how = portion->helper->End();
  if (++portion->deaths < kMostDeaths) {
    Log(Severity::kWarning) << "A Python helper has ended " << how
                            << ", and tfsnap starts another.";
    portion->request.announces = true;
    return Assign(portion);
  }
  const std::string& input = portion->next_input;
  Fail(portion,
       absl::AbortedError(absl::StrCat(
           kMostDeaths, " Python helpers in a row have ended ",
           input.empty() ? "as they started" : "on ", input, ", the last ", how,
           ". Look for a crash in the function, or a lack of memory.")));
}

void HelperPool::Serve(Portion* portion) {
  while (portion->helper && portion->bytes < kMostBytesHeld) {
    std::optional<HelperMessage> message = portion->helper->Exchange();
    if (!message) {
      if (portion->helper->is_lost()) Replace(portion);
      return;
    }
    const HelperMessage::Head& head = message->head;
    portion->request.from = head.after;
    if (head.kind == HelperMessage::kNextInput) {
      if (!portion->next_input.empty() &&
          portion->next_input != message->body()) {
        portion->deaths = 0;
      }
      portion->next_input = std::string(message->body());
      continue;
    }
    if (head.kind == HelperMessage::kEnd) {
      idle_.push_back(std::move(portion->helper));
    } else if (head.kind == HelperMessage::kFailure) {
      portion->helper.reset();
    }
    portion->bytes += head.size;
    portion->messages.push_back(*std::move(message));
    // The socket is buffer enough for the portion that is being consumed.
    if (portion == &portions_.front()) return;
  }
}

std::optional<HelperMessage> HelperPool::Next() {
  Portion& first = portions_.front();
  const bool had_room = HasRoom();  // New room is for the caller to fill first.
  std::vector<pollfd> awaited;
  for (Portion& portion : portions_) {
    if (&portion != &first || first.messages.empty()) Serve(&portion);
    if (portion.helper && portion.bytes < kMostBytesHeld) {
      awaited.push_back(portion.helper->Awaited());
    }
  }
  if (first.messages.empty()) {
    if (had_room || !HasRoom()) poll(awaited.data(), awaited.size(), kMomentMs);
    return std::nullopt;
  }
  HelperMessage message = std::move(first.messages.front());
  first.messages.pop_front();
  first.bytes -= message.head.size;
  if (first.messages.empty() && !first.helper) portions_.pop_front();
  return message;
}

bool HelperPool::HasWorked() {
  return absl::c_count_if(portions_, [](const Portion& portion) {
    return portion.helper && portion.helper->HasWorked();
  });
}

}  // namespace tfsnap
