#include "core/stream/view_source.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/shared_by_key.h"

namespace tfsnap {

namespace {

// The first word of a load key is "KEY@IDENTITY", if `load` found a snapshot.
std::string IdentityIn(absl::string_view load_key) {
  const absl::string_view word = load_key.substr(0, load_key.find(' '));
  const size_t mark = word.find('@');
  return mark == word.npos ? "" : std::string(word.substr(mark + 1));
}

RowSize SizeOfRow(const std::vector<ColumnSpec>& columns, int batch_rank) {
  RowSize row;
  for (const ColumnSpec& column : columns) {
    int64_t bytes = ValueBytes(column.dtype);
    row.exact &= IsPlain(column.dtype) && column.shape.rank() >= 0;
    for (int d = batch_rank; d < column.shape.rank(); ++d) {
      const int64_t size = column.shape[d];
      row.exact &= size >= 0;
      bytes = Times(bytes, size < 0 ? 1 : size);
    }
    row.least_bytes = std::min(row.least_bytes + bytes, kEndless);
  }
  return row;
}

}  // namespace

// The key of a load that has a cache goes on with its size and its folder.
std::shared_ptr<DiskCache> CacheOf(const std::string& load) {
  const std::vector<std::string> words =
      absl::StrSplit(load, absl::MaxSplits(' ', 2));
  int64_t bytes;
  if (words.size() < 3 || !absl::SimpleAtoi(words[1], &bytes) || bytes < 0)
    return nullptr;
  // The snapshots of one `load` share it, though each has its own identity.
  const std::string key = words[0].substr(0, words[0].find('@'));
  return SharedInProcess<DiskCache>(
      absl::StrCat(key, " ", bytes, " ", words[2]), words[2], bytes);
}

OpenSnapshot OpenerOf(std::vector<Location> locations) {
  return [all = std::make_shared<const std::vector<Location>>(
              std::move(locations))](
             int64_t i,
             int components) -> absl::StatusOr<std::shared_ptr<Snapshot>> {
    if (i >= static_cast<int64_t>(all->size()))
      return InvalidArgument("The view names a path that it was not given.");
    const auto& [path, load, wait, spec] = (*all)[i];
    return SharedInProcess<Snapshot>(
        absl::StrCat(load, " ", components, " ", wait, " ", path), path,
        components, wait, spec, IdentityIn(load), CacheOf(load));
  };
}

absl::Status ViewSource::Finish() {
  TFSNAP_ASSIGN(const View view, NewView());
  if (columns.empty() ||
      view.columns + 2 * view.with_index != static_cast<int>(columns.size()))
    return InvalidArgument("The reader's outputs do not fit its view.");
  row_size = SizeOfRow(columns, view.batch_levels);
  return absl::OkStatus();
}

}  // namespace tfsnap
