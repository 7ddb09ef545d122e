// "ignore_errors LOG". The stages before it bring their errors out in Next.
#include "core/base/log.h"
#include "core/stream/arguments.h"

namespace tfsnap {
namespace {

class IgnoreErrors : public Stage {
 public:
  explicit IgnoreErrors(Arguments& arguments)
      : Stage(arguments.context(), arguments.Input()), logs_(arguments.Flag()) {
    input().ForEach([](Stage& stage) { stage.NoteErrorsAreIgnored(); });
  }

  Outcome Choose(Ref* ref) override {
    for (;;) {
      const Outcome outcome = input().Next(ref);
      if (outcome != Outcome::kLost) return outcome;
      if (!HappensOnEveryHost(context_.error)) {
        context_.error = absl::Status(
            context_.error.code(),
            absl::StrCat(
                context_.error.message(),
                " (ignore_errors does not skip this under host_shard or "
                "distribute: other "
                "hosts may not meet it, and this one would be out of step.)"));
        return outcome;
      }
      if (absl::IsDataLoss(context_.error)) NoteDamage();
      if (logs_)
        Log(Severity::kWarning)
            << "Error raised with error message " << context_.error.message();
    }
  }

  void Describe(ChoosingSteps* out) const override {
    out->Add("ignore_errors");
  }

 private:
  // Bad input to an op fails alike everywhere. A damaged file, a missing one or
  // a refused request may be this host's alone.
  bool HappensOnEveryHost(const absl::Status& error) const {
    return !context_.program.among_hosts || absl::IsInvalidArgument(error);
  }

  // A restore finds its place by counting rows from a bookmark, and a file may
  // be damaged or mended between a save and its restore.
  void NoteDamage() {
    context_.wants_bookmark = context_.met_damage = true;
    if (context_.to_replay <= 0 || std::exchange(has_warned_, true)) return;
    Log(Severity::kWarning)
        << "tfsnap: ignore_errors has passed over new damage on the "
           "way to a restored position. So the iterator goes on later "
           "than it should, by as many rows as are lost. Mend the "
           "file and restore again to avoid that. "
        << context_.error.message();
  }

  const bool logs_;
  bool has_warned_ = false;
};

TFSNAP_STAGE("ignore_errors", IgnoreErrors);

}  // namespace
}  // namespace tfsnap
