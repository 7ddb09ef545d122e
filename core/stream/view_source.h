// All that it takes to read a view. Each reader parses a tree of its own.
#ifndef TFSNAP_CORE_STREAM_VIEW_SOURCE_H_
#define TFSNAP_CORE_STREAM_VIEW_SOURCE_H_

#include <string>
#include <vector>

#include "core/decode/column.h"
#include "core/fetch/batch_limit.h"

namespace tfsnap {

// Where a snapshot is. python/npsnap/_plan/view.py has the fields.
struct Location {
  std::string path, load_key;
  bool wait = false;
  std::string unchecked_spec;
};

// The cache that a load key names, or null.
std::shared_ptr<DiskCache> CacheOf(const std::string& load);

// Opens each snapshot once in a process, for all the views of one `load`.
OpenSnapshot OpenerOf(std::vector<Location> locations);

struct ViewSource {
  absl::StatusOr<View> NewView() const {
    return View::Parse(steps, open, tables);
  }

  // Checks that the columns are the view's, and sets `row_size`.
  absl::Status Finish();

  std::vector<std::string> steps;
  OpenSnapshot open;
  Arrays tables;
  std::vector<ColumnSpec> columns;  // Of an item.
  RowSize row_size;
  absl::Duration timeout = absl::InfiniteDuration();
};

}  // namespace tfsnap

#endif  // TFSNAP_CORE_STREAM_VIEW_SOURCE_H_
