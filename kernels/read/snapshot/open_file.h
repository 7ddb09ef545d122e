// A local file that is open, for any number of threads.
#ifndef TFSNAP_KERNELS_READ_SNAPSHOT_OPEN_FILE_H_
#define TFSNAP_KERNELS_READ_SNAPSHOT_OPEN_FILE_H_

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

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
  bool Write(int64_t offset, std::string_view bytes) const;
  int64_t size() const;
  bool HasNoHoles() const;

  // Set once a block of it has matched its index. It is then the right file,
  // and a record's own checksum is enough for a read of that record.
  std::atomic<bool> has_matched{false};

 private:
  explicit OpenFile(int descriptor);

  const int descriptor_;
};

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_READ_SNAPSHOT_OPEN_FILE_H_
