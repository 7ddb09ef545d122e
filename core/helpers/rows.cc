#include "core/helpers/rows.h"

#include "core/base/host.h"

namespace tfsnap {

absl::Status SentRows::Open(HelperMessage message, const Layout& layout) {
  message_ = std::move(message);
  layout_ = &layout;
  ByteReader in(message_.body());
  const auto take = [&] { return ByteReader(in.Bytes(in.Fixed<uint64_t>())); };
  kind_of_input_ = std::make_shared<std::string>(take().rest());
  numbers_ = take();
  columns_.clear();
  for (const Component& component : layout) {
    for (int i = 0; i <= component.ragged_levels; ++i)
      columns_.push_back({take(), take(), take()});
  }
  return in.ok() && in.empty() ? absl::OkStatus() : Malformed();
}

absl::StatusOr<int64_t> SentRows::Next(Arrays* element) {
  element->reserve(layout_->size());
  Column* column = columns_.data();
  for (const auto& [dtype, rank, levels] : *layout_) {
    TFSNAP_ASSIGN(element->emplace_back(), NextArray(dtype, rank, column++));
    if (levels == 0) continue;
    Arrays parts(levels + 1);
    parts.back() = std::move(element->back());
    for (int level = 0; level < levels; ++level) {
      TFSNAP_ASSIGN(parts[level], NextArray(DType::kInt64, 1, column++));
    }
    TFSNAP_ASSIGN(element->back(), host::RaggedVariant(std::move(parts)));
  }
  return numbers_.Fixed<int64_t>();
}

absl::StatusOr<Array> SentRows::NextArray(DType dtype, int rank,
                                          Column* column) {
  Shape shape(rank);
  // What is left of the message bounds what is allocated.
  uint64_t room = dtype == DType::kString ? column->lengths.rest().size()
                                          : column->values.rest().size();
  bool is_empty = false, fits = true;
  for (int64_t& size : shape) {
    size = column->shapes.Fixed<int64_t>();
    is_empty |= size == 0;
    fits &= static_cast<uint64_t>(size) <= room;
    room /= std::max<int64_t>(size, 1);
  }
  if (!fits && !is_empty) return Malformed();
  TFSNAP_ASSIGN(Array array, NewArray(dtype, std::move(shape)));
  if (dtype == DType::kString) {
    for (int64_t i = 0, count = array.shape.count(); i < count; ++i)
      host::SetString(array.data, i,
                      column->values.Bytes(column->lengths.Fixed<int64_t>()));
  } else {
    const absl::string_view bytes = column->values.Bytes(array.bytes());
    bytes.copy(array.data, bytes.size());
  }
  if (column->shapes.ok() && column->lengths.ok() && column->values.ok())
    return array;
  return Malformed();
}

absl::Status SentRows::Malformed() {
  numbers_ = ByteReader("");
  return absl::InternalError(
      "A Python helper has sent rows that cannot be read. Install the same "
      "release of tfsnap on every host.");
}

}  // namespace tfsnap
