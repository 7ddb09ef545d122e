#include "core/testing/test_host.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/base/host.h"
#include "core/base/status.h"
#include "core/testing/must.h"

namespace tfsnap {
namespace {

struct MemoryStore {
  std::mutex mu;  // Guards the rest.
  std::map<std::string, std::string> files;
  std::map<std::string, int> reads;  // By path.
  std::optional<std::string> failing;
} store;

// As in an object store, nothing shows until all of it does.
class MemoryUpload : public DurableFile {
 public:
  explicit MemoryUpload(std::string path) : path_(std::move(path)) {}

  absl::Status Append(absl::string_view bytes) override {
    absl::StrAppend(&bytes_, bytes);
    return absl::OkStatus();
  }
  absl::Status StartWriteback() override { return absl::OkStatus(); }
  absl::Status Finish() override {
    PutFile(path_, bytes_);
    return absl::OkStatus();
  }

 private:
  const std::string path_;
  std::string bytes_;
};

thread_local bool is_pressed = false;

class PressWatch : public SignalWatch {
  bool EndsWait() override { return std::exchange(is_pressed, false); }
};

}  // namespace

ScratchFolder::ScratchFolder(Medium medium) {
  static std::atomic<int> count{0};
  if (medium == Medium::kStore) {
    path_ = absl::StrCat("memory://bucket/", ++count, "-scratch");
    return;
  }
  path_ = std::filesystem::temp_directory_path() / "tfsnap-XXXXXX";
  if (!mkdtemp(path_.data())) Must(absl::ErrnoToStatus(errno, path_));
}

ScratchFolder::~ScratchFolder() {
  if (IsLocal(path_)) {
    std::filesystem::remove_all(path_);
    return;
  }
  std::lock_guard lock(store.mu);
  // '0' is the character after '/'.
  store.files.erase(store.files.lower_bound(path_ + "/"),
                    store.files.lower_bound(path_ + "0"));
}

void PutFile(const std::string& path, absl::string_view bytes) {
  if (!IsLocal(path)) {
    std::lock_guard lock(store.mu);
    store.files[path] = std::string(bytes);
    return;
  }
  std::filesystem::create_directories(path.substr(0, path.rfind('/')));
  if (!(std::ofstream(path + ".new") << bytes << std::flush))
    Must(absl::ErrnoToStatus(errno, path));
  std::filesystem::rename(path + ".new", path);
}

void DeleteFile(const std::string& path) {
  std::lock_guard lock(store.mu);
  if (IsLocal(path) ? !std::filesystem::remove(path) : !store.files.erase(path))
    Must(absl::NotFoundError(path));
}

void MoveFile(const std::string& from, const std::string& to) {
  PutFile(to, Must(ReadFile(from)));
  DeleteFile(from);
}

void FlipByte(const std::string& path, size_t at) {
  std::string bytes = Must(ReadFile(path));
  bytes.at(at) ^= 1;
  PutFile(path, bytes);
}

int StoreReads(absl::string_view part) {
  std::lock_guard lock(store.mu);
  int sum = 0;
  for (const auto& [path, reads] : store.reads) {
    if (absl::StrContains(path, part)) sum += reads;
  }
  return sum;
}

Outage::Outage(std::string part) {
  std::lock_guard lock(store.mu);
  store.failing = std::move(part);
}

Outage::~Outage() {
  std::lock_guard lock(store.mu);
  store.failing.reset();
}

void PressCtrlC() { is_pressed = true; }

absl::StatusOr<ReadAt> host::OpenInStore(const std::string& path) {
  return
      [path](int64_t offset, size_t size, char* out) -> absl::StatusOr<size_t> {
        std::lock_guard lock(store.mu);
        if (store.failing && absl::StrContains(path, *store.failing))
          return absl::UnavailableError("The store is down.");
        const auto file = store.files.find(path);
        if (file == store.files.end()) return absl::NotFoundError(path);
        ++store.reads[path];
        const std::string& bytes = file->second;
        return bytes.copy(out, size, std::min<size_t>(offset, bytes.size()));
      };
}

absl::StatusOr<FileStamp> host::StampInStore(const std::string& path) {
  std::lock_guard lock(store.mu);
  const auto file = store.files.find(path);
  if (file == store.files.end()) return absl::NotFoundError(path);
  return FileStamp{static_cast<int64_t>(file->second.size()), 0};
}

absl::Status host::FindInStore(const std::string& path) {
  return StampInStore(path).ok() ? absl::OkStatus()
                                 : ListInStore(path).status();
}

absl::StatusOr<std::vector<std::string>> host::ListInStore(
    const std::string& folder) {
  std::lock_guard lock(store.mu);
  std::set<std::string> names;
  for (const auto& file : store.files) {
    absl::string_view rest = file.first;
    if (absl::ConsumePrefix(&rest, folder + "/"))
      names.emplace(rest.substr(0, rest.find('/')));
  }
  if (names.empty()) return absl::NotFoundError(folder);
  return std::vector<std::string>(names.begin(), names.end());
}

absl::StatusOr<std::unique_ptr<DurableFile>> host::CreateInStore(
    const std::string& path) {
  return std::make_unique<MemoryUpload>(path);
}

std::unique_ptr<SignalWatch> host::WatchSignals() {
  return std::make_unique<PressWatch>();
}

}  // namespace tfsnap
