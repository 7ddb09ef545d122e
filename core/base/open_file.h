// A local file that is open, for any number of threads.
#ifndef TFSNAP_CORE_BASE_OPEN_FILE_H_
#define TFSNAP_CORE_BASE_OPEN_FILE_H_

#include <memory>
#include <string>

#include "absl/strings/string_view.h"

namespace tfsnap {

class OpenFile {
 public:
  // Null if that fails. `flags` are those of open(2).
  static std::shared_ptr<OpenFile> At(const std::string& path, int flags);
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;

  // Whether so few are open that one more may stay so, for later reads.
  static bool MayKeep();

  int descriptor() const { return descriptor_; }
  // How many bytes it could read; fewer at the end, or after an error.
  size_t Read(int64_t offset, size_t size, char* out) const;
  bool Write(int64_t offset, absl::string_view bytes) const;
  int64_t size() const;
  bool HasNoHoles() const;
  bool IsDeleted() const;
  // A number that changes when the file is written to.
  int64_t Version() const;

 private:
  explicit OpenFile(int descriptor);

  const int descriptor_;
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_OPEN_FILE_H_
