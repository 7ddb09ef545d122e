// A Python function of one element, which helpers run at read time.
// python/npsnap/_sources/reader_calls.py is the other side.
#ifndef TFSNAP_CORE_HELPERS_HELPER_FUNCTION_H_
#define TFSNAP_CORE_HELPERS_HELPER_FUNCTION_H_

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/time/time.h"
#include "core/base/brief_mutex.h"
#include "core/base/function.h"
#include "core/base/process_bound.h"
#include "core/helpers/helper.h"
#include "core/helpers/rows.h"

namespace tfsnap {

// Lends out the helpers of one function, and starts them as they are needed.
// They stay from iterator to iterator. Thread-safe.
class HelperTeam {
 public:
  // `most` is 0 for a helper on each core.
  HelperTeam(HelperProgram program, int most);

  // Waits until one is free.
  absl::StatusOr<std::unique_ptr<Helper>> Borrow();
  // Null for one that has ended.
  void GiveBack(std::unique_ptr<Helper> helper);

 private:
  struct Members {
    std::mutex mu;  // Guards the rest.
    std::condition_variable given_back;
    std::vector<std::unique_ptr<Helper>> idle;
    int lent = 0;
  };

  // A forked child has its own.
  Members& members();

  const HelperProgram program_;
  const int most_;
  BriefMutex members_mu_;
  ProcessBound<Members> members_;
};

// An exception costs its element. A call that hangs or ends its helper gives an
// error that may pass.
class HelperFunction : public Function {
 public:
  struct Options {
    int arguments = 0;
    SentRows::Layout layout;  // Of the results.
    std::string setting;      // Tells the helper how to encode them.
    absl::Duration timeout;   // Of one call.
  };

  HelperFunction(std::shared_ptr<HelperTeam> team, Options options);

  void Run(absl::Span<Call> calls) override;
  int64_t most_calls() const override { return 32; }

 private:
  absl::StatusOr<std::string> RequestFor(absl::Span<const Call> calls) const;
  // Takes the calls that the helper answers off `calls`. After an error the
  // helper is of no more use.
  absl::Status Exchange(Helper& helper, absl::Span<Call>* calls) const;
  absl::Status TakeResults(HelperMessage message, Arrays* results) const;

  const std::shared_ptr<HelperTeam> team_;
  const Options options_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_HELPERS_HELPER_FUNCTION_H_
