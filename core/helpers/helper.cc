#include "core/helpers/helper.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <mutex>

#include "absl/strings/str_split.h"

namespace tfsnap {
namespace {

constexpr int kChannel = 3, kLifeline = 4;  // The helper's descriptors.
constexpr int kSocketBytes = 4 << 20;

template <typename T>
absl::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

absl::Status CannotStart(int error) {
  return absl::UnavailableError(absl::StrCat(
      "Cannot start a Python helper process: ", std::strerror(error), "."));
}

int Spawn(std::vector<std::string> command, int channel, int lifeline,
          pid_t* pid) {
  command.push_back(absl::StrCat(kChannel));
  command.push_back(absl::StrCat(kLifeline));
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  const int spare = std::max({channel, lifeline, kLifeline}) + 1;
  posix_spawn_file_actions_adddup2(&files, lifeline, spare);
  posix_spawn_file_actions_adddup2(&files, channel, kChannel);
  posix_spawn_file_actions_adddup2(&files, spare, kLifeline);
  posix_spawn_file_actions_addclose(&files, spare);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  // In a session of its own, it does not get the terminal's Ctrl-C.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int error = posix_spawnp(pid, arguments[0], &files, &attributes,
                                 arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

}  // namespace

Helper::Helper(Array job)
    : parent_(getpid()), job_(std::move(job)), job_size_(job_.bytes()) {
  unsent_ = {BytesOf(job_size_), job_.plain()};
}

absl::StatusOr<std::unique_ptr<Helper>> Helper::Start(
    const HelperProgram& program) {
  std::unique_ptr<Helper> self(new Helper(program.job));
  int channel[2], lifeline[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0) {
    return CannotStart(errno);
  }
  self->channel_ = channel[0];
  setsockopt(channel[1], SOL_SOCKET, SO_SNDBUF, &kSocketBytes, sizeof(int));
  int error = pipe2(lifeline, O_CLOEXEC) == 0 ? 0 : errno;
  if (!error) {
    self->lifeline_ = lifeline[1];
    error = Spawn(program.command, channel[1], lifeline[0], &self->pid_);
    close(lifeline[0]);
  }
  close(channel[1]);
  if (error) return CannotStart(error);
  if (clockid_t clock; clock_getcpuclockid(self->pid_, &clock) == 0) {
    self->meter_.emplace(clock);
  }
  return self;
}

Helper::~Helper() {
  End();
  close(channel_);
  close(lifeline_);
}

std::string Helper::End() {
  const pid_t pid = std::exchange(pid_, 0);
  if (pid <= 0 || getpid() != parent_) return "";
  kill(-pid, SIGKILL);
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status)
             ? absl::StrCat("by the signal \"", strsignal(WTERMSIG(status)),
                            "\"")
             : absl::StrCat("with status ", WEXITSTATUS(status));
}

void Helper::PrintStack() {
  kill(pid_, SIGUSR1);
  poll(nullptr, 0, /*timeout=*/100);
}

void Helper::Ask(std::string request) {
  request_ = std::move(request);
  unsent_.push_back(request_);
  Send();
}

void Helper::Send() {
  while (!unsent_.empty()) {
    absl::string_view& next = unsent_.front();
    const ssize_t sent =
        send(channel_, next.data(), next.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) return;  // If the helper has ended, Receive finds that.
    next.remove_prefix(sent);
    if (next.empty()) unsent_.erase(unsent_.begin());
  }
}

bool Helper::Receive(void* target, size_t size) {
  while (received_ < size) {
    const ssize_t got = recv(channel_, static_cast<char*>(target) + received_,
                             size - received_, MSG_DONTWAIT);
    if (got <= 0) {
      is_lost_ = got == 0 || (errno != EAGAIN && errno != EINTR);
      return false;
    }
    received_ += got;
  }
  received_ = 0;
  return true;
}

std::optional<HelperMessage> Helper::Exchange() {
  Send();
  if (!coming_.bytes) {
    if (!Receive(&coming_.head, sizeof(coming_.head))) return std::nullopt;
    coming_.bytes.reset(new (std::nothrow) char[size_t(coming_.head.size)]);
    if ((is_lost_ = !coming_.bytes)) return std::nullopt;
  }
  if (!Receive(coming_.bytes.get(), coming_.head.size)) return std::nullopt;
  has_spoken_ = true;
  return std::move(coming_);
}

pollfd Helper::Awaited() const {
  return {channel_, short(unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
}

bool Helper::HasWorked() { return meter_ && meter_->HasWorked(); }

}  // namespace tfsnap
