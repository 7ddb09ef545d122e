// All that the core needs of its *host*, the program that it is compiled into.
// Each host defines these functions, and the linker joins the two. Any thread
// may call them.
//
// The op library defines them all. core/standalone has the arrays and the log
// of a host that brings none, such as the Python module or the tests.
#ifndef TFSNAP_CORE_BASE_HOST_H_
#define TFSNAP_CORE_BASE_HOST_H_

#include <memory>
#include <string>
#include <vector>

#include "core/base/array.h"
#include "core/base/durable_file.h"
#include "core/base/files.h"
#include "core/base/interrupts.h"
#include "core/base/log.h"

namespace tfsnap::host {

// Arrays.

// For NewArray, which has checked the shape. `pool` may be null.
absl::StatusOr<Array> Allocate(DType dtype, Shape shape, BufferPool* pool);

// An *object* is a value that is not plain. These are 0 for other types.
size_t ObjectBytes(DType dtype);
void CopyObjects(DType dtype, const char* from, char* to, int64_t count);

// The string at an index of an array's `data`.
absl::string_view StringAt(const char* data, int64_t index);
void SetString(char* data, int64_t index, absl::string_view text);

// The scalar variant for a ragged tensor's row splits and then its values.
absl::StatusOr<Array> RaggedVariant(Arrays parts);
// The opposite, for a scalar variant. False if it holds anything else.
bool RaggedParts(const Array& variant, Arrays* parts);
// The three variants for a sparse tensor's indices, values and dense shape.
absl::StatusOr<Array> SparseVariants(Arrays parts);

// The opposite, for three variants. False if they hold anything else.
bool SparseParts(const Array& variants, Arrays* parts);
// Any array of variants, from its record's payload and to one.
absl::StatusOr<Array> DecodeVariants(absl::string_view payload);
absl::Status EncodeVariants(const Array& variants, std::string* payload);

// Files whose path has a scheme. What is missing gives NotFound.

absl::StatusOr<ReadAt> OpenInStore(const std::string& path);
absl::StatusOr<FileStamp> StampInStore(const std::string& path);
// A folder is found too.
absl::Status FindInStore(const std::string& path);
absl::StatusOr<std::vector<std::string>> ListInStore(const std::string& folder);
absl::StatusOr<std::unique_ptr<DurableFile>> CreateInStore(
    const std::string& path);

// The rest.

// For a CtrlC on a thread that is not in the background. It may be null.
std::unique_ptr<SignalWatch> WatchSignals();

void WriteLog(Severity severity, const std::string& text);

// Shows some work in the host's profiler, for as long as the result lives.
std::shared_ptr<void> Trace(const char* name);

}  // namespace tfsnap::host

#endif  // TFSNAP_CORE_BASE_HOST_H_
