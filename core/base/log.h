// Messages for the user, which the host prints.
#ifndef TFSNAP_CORE_BASE_LOG_H_
#define TFSNAP_CORE_BASE_LOG_H_

#include <atomic>
#include <sstream>

namespace tfsnap {

enum class Severity { kWarning, kError };

// `Log(severity) << text` writes one message, at the end of the statement.
class Log {
 public:
  explicit Log(Severity severity) : severity_(severity) {}
  ~Log();

  template <typename T>
  Log& operator<<(const T& value) {
    text_ << value;
    return *this;
  }

 private:
  const Severity severity_;
  std::ostringstream text_;
};

// A warning that a process gives only the first time that it gets here.
#define TFSNAP_WARN_ONCE                                                      \
  if (static std::atomic<bool> has_warned{false}; !has_warned.exchange(true)) \
  Log(Severity::kWarning)

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_LOG_H_
