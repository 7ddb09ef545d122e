#include "core/s3/store_calls.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <shared_mutex>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/s3/direct_read.h"

namespace tfsnap {

namespace {

using Handler = void (*)(StoreRequest*);

std::shared_mutex& calls = *new std::shared_mutex;
std::atomic<Handler> handler{nullptr};

std::string SpoolFolder() {
  const char* folder = std::getenv("TMPDIR");
  return folder && *folder ? folder : "/tmp";
}

absl::Status SpoolFailed() {
  const std::string cause = std::strerror(errno);
  return absl::ResourceExhaustedError(
      absl::StrCat("Cannot buffer an upload in ", SpoolFolder(), ": ", cause,
                   ". Set TMPDIR to a folder with room."));
}

}  // namespace

absl::StatusOr<std::string> CallStore(StoreRequest* request) {
  std::string text =
      "The call to the store was interrupted, or Python is exiting.";
  request->text = &text;
  if (handler) {
    std::shared_lock lock(calls);
    if (const Handler current = handler) current(request);
  }
  if (request->code == absl::StatusCode::kOk) return text;
  return absl::Status(request->code, text);
}

absl::StatusOr<size_t> ReadFromStore(const char* path, uint64_t offset,
                                     size_t size, char* out) {
  // The other small files are often missing, and only boto3 can tell why.
  const bool is_data =
      size > 0 && absl::StartsWith(path, "s3://") &&
      (size > 16 << 10 || absl::StrContains(path, "/chunks/") ||
       absl::StrContains(path, "/tfsnap/index/"));
  absl::Status asked;
  const auto ask = [&](const std::string& bucket) {
    StoreRequest asking{"access", bucket.c_str()};
    const auto text = CallStore(&asking);
    asked = text.status();
    return text.ok() ? std::optional(*text) : std::nullopt;
  };
  TFSNAP_ASSIGN(
      const DirectRead direct,
      is_data ? ReadDirectly(path, offset, size, out, ask) : DirectRead());
  if (absl::IsCancelled(asked)) return asked;
  if (direct.bytes) return *direct.bytes;
  StoreRequest request{
      "read",
      path,
      nullptr,
      {static_cast<int64_t>(offset), static_cast<int64_t>(size)},
      out};
  TFSNAP_TRY(CallStore(&request).status());
  if (direct.was_tried) NoteFallback();
  return request.numbers[0];
}

absl::StatusOr<std::vector<std::string>> NamesInStore(const std::string& folder,
                                                      bool folders_only) {
  StoreRequest request{"list", folder.c_str(), nullptr, {folders_only}};
  TFSNAP_ASSIGN(const std::string text, CallStore(&request));
  return std::vector<std::string>(absl::StrSplit(text, '/', absl::SkipEmpty()));
}

absl::StatusOr<std::unique_ptr<Upload>> Upload::To(std::string path) {
  std::string name = SpoolFolder() + "/tfsnap-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) return SpoolFailed();
  unlink(name.c_str());
  std::FILE* const spool = fdopen(descriptor, "w+");
  if (spool) return std::unique_ptr<Upload>(new Upload(std::move(path), spool));
  close(descriptor);
  return SpoolFailed();
}

absl::Status Upload::Append(absl::string_view bytes) {
  is_pending_ = true;
  size_ += bytes.size();
  fseeko(spool_, 0, SEEK_END);  // Python reads it through the same descriptor.
  return std::fwrite(bytes.data(), 1, bytes.size(), spool_) < bytes.size()
             ? SpoolFailed()
             : absl::OkStatus();
}

absl::Status Upload::Finish() {
  absl::Status status;
  if (std::fflush(spool_) != 0 || std::ferror(spool_)) {
    status = SpoolFailed();
  } else if (is_pending_) {
    status = CallStore({"upload", path_.c_str(), nullptr, {fileno(spool_)}});
  }
  is_pending_ = has_failed_ = !status.ok();
  return status;
}

}  // namespace tfsnap

#pragma GCC visibility push(default)
extern "C" {

// With null, it returns once no call is in Python: a thread that asked for the
// interpreter's lock after that would be ended in the middle of C++ code.
void tfsnap_set_store_handler(void (*handler)(tfsnap::StoreRequest*)) {
  tfsnap::handler = handler;
  std::unique_lock lock(tfsnap::calls);
}

void tfsnap_store_reply(tfsnap::StoreRequest* request, int code,
                        const char* text) {
  request->code = static_cast<absl::StatusCode>(code);
  *request->text = text;
}

}  // extern "C"
#pragma GCC visibility pop
