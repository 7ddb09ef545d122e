// Arrays, for a host that brings none of its own.
#include <cstdlib>

#include "core/base/buffer_pool.h"
#include "core/base/host.h"
#include "core/standalone/variant.h"

namespace tfsnap {

namespace {

template <typename T>
void AllocateObjects(Array* array) {
  std::shared_ptr<T[]> objects(new T[array->shape.count()]);
  array->data = reinterpret_cast<char*>(objects.get());
  array->owner = std::move(objects);
}

template <typename T>
void CopyAs(const char* from, char* to, int64_t count) {
  std::copy_n(reinterpret_cast<const T*>(from), count,
              reinterpret_cast<T*>(to));
}

}  // namespace

absl::StatusOr<Array> host::Allocate(DType dtype, Shape shape,
                                     BufferPool* pool) {
  Array array{dtype, std::move(shape), nullptr, nullptr, /*is_whole=*/true};
  if (dtype == DType::kString) {
    AllocateObjects<std::string>(&array);
  } else if (dtype == DType::kVariant) {
    AllocateObjects<Variant>(&array);
  } else if (const size_t bytes = array.bytes(); bytes >= kPooledFrom) {
    TFSNAP_ASSIGN(array.owner,
                  pool ? pool->Take(bytes) : BufferPool::Shared()->Take(bytes));
    array.data = static_cast<char*>(array.owner.get());
  } else {
    // malloc and a few spare bytes cost a third of what aligned_alloc does.
    size_t room = bytes + kAlignment;
    void* memory = std::malloc(room);
    if (!memory) return NoMemory(bytes);
    array.owner.reset(memory, std::free);
    array.data =
        static_cast<char*>(std::align(kAlignment, bytes, memory, room));
  }
  return array;
}

size_t host::ObjectBytes(DType dtype) {
  return dtype == DType::kString    ? sizeof(std::string)
         : dtype == DType::kVariant ? sizeof(Variant)
                                    : 0;
}

void host::CopyObjects(DType dtype, const char* from, char* to, int64_t count) {
  dtype == DType::kString ? CopyAs<std::string>(from, to, count)
                          : CopyAs<Variant>(from, to, count);
}

absl::string_view host::StringAt(const char* data, int64_t index) {
  return reinterpret_cast<const std::string*>(data)[index];
}

void host::SetString(char* data, int64_t index, absl::string_view text) {
  reinterpret_cast<std::string*>(data)[index].assign(text.data(), text.size());
}

}  // namespace tfsnap
