// The core's arrays are tensors.
#include "core/base/brief_mutex.h"
#include "core/base/buffer_pool.h"
#include "core/base/host.h"
#include "kernels/host/tensors.h"
#include "tensorflow/core/framework/allocation_description.pb.h"
#include "tensorflow/core/framework/resource_handle.h"
#include "tensorflow/core/framework/variant.h"

namespace tfsnap {

namespace {

using tensorflow::tstring;

class PooledBuffer : public tensorflow::TensorBuffer {
 public:
  PooledBuffer(std::shared_ptr<char> data, size_t size)
      : TensorBuffer(data.get()), data_(std::move(data)), size_(size) {}

  size_t size() const override { return size_; }
  TensorBuffer* root_buffer() override { return this; }
  void FillAllocationDescription(
      tensorflow::AllocationDescription* description) const override {
    description->set_requested_bytes(size_);
    description->set_allocator_name("tfsnap");
  }

 private:
  const std::shared_ptr<char> data_;
  const size_t size_;
};

// Each string has an allocation of its own. Writing over it in a later batch is
// cheaper than freeing it, and is done by the reader and not by its consumer.
class StringPool {
 public:
  static bool Suits(int64_t count) { return count >= 16 && count <= 16 << 10; }

  static std::shared_ptr<char> Take(size_t count) {
    static StringPool& pool = *new StringPool;
    auto strings = std::make_unique<Strings>();
    if (std::lock_guard lock(pool.mu_); !pool.idle_.empty()) {
      strings = std::move(pool.idle_.back());
      pool.idle_.pop_back();
    }
    // The spare ones leave room to align the tensor.
    strings->resize(count + kAlignment / alignof(tstring));
    tstring* first = strings->data();
    while (reinterpret_cast<uintptr_t>(first) % kAlignment != 0) ++first;
    return std::shared_ptr<char>(reinterpret_cast<char*>(first),
                                 [all = strings.release()](char*) {
                                   pool.Return(std::unique_ptr<Strings>(all));
                                 });
  }

 private:
  using Strings = std::vector<tstring>;
  static constexpr size_t kMostIdle = 16, kMostBytesInOne = 1 << 20;

  void Return(std::unique_ptr<Strings> strings) {
    size_t bytes = 0;
    for (const tstring& string : *strings) {
      // An op that has reused the tensor may have left a view of other memory.
      if (string.type() != string.SMALL && string.type() != string.LARGE)
        return;
      bytes += string.capacity();
    }
    std::lock_guard lock(mu_);
    if (bytes <= kMostBytesInOne && idle_.size() < kMostIdle)
      idle_.push_back(std::move(strings));
  }

  BriefMutex mu_;
  std::vector<std::unique_ptr<Strings>> idle_;
};

// Batches use their strings again. `assign` would reallocate one that shrinks,
// which is then too small for the next batch.
void Assign(std::string_view text, tensorflow::tstring* to) {
  constexpr size_t kAlwaysKept = 1 << 10;
  if (to->type() != tensorflow::tstring::LARGE ||
      to->capacity() < text.size() ||
      to->capacity() > std::max(4 * text.size(), kAlwaysKept)) {
    to->assign(text.data(), text.size());
    return;
  }
  auto& large = reinterpret_cast<TF_TString*>(to)->u.large;
  large.size = TF_TString_ToInternalSizeT(text.size(), TF_TSTR_LARGE);
  large.ptr[text.copy(large.ptr, text.size())] = '\0';
}

template <typename T>
void CopyAs(const char* from, char* to, int64_t count) {
  std::copy_n(reinterpret_cast<const T*>(from), count,
              reinterpret_cast<T*>(to));
}

}  // namespace

absl::StatusOr<Array> host::Allocate(DType dtype, Shape shape,
                                     BufferPool* pool) {
  const auto type = static_cast<tensorflow::DataType>(dtype);
  if (!tensorflow::DataType_IsValid(type))
    return InvalidArgument("This TensorFlow has no type ", NameOf(dtype));
  const tensorflow::TensorShape sizes(shape);
  const size_t bytes = sizes.num_elements() * ValueBytes(dtype);
  std::shared_ptr<char> data;
  if (dtype == DType::kString && StringPool::Suits(sizes.num_elements())) {
    data = StringPool::Take(sizes.num_elements());
  } else if (bytes >= kPooledFrom && IsPlain(dtype)) {
    TFSNAP_ASSIGN(data,
                  pool ? pool->Take(bytes) : BufferPool::Shared()->Take(bytes));
  }
  std::shared_ptr<tensorflow::Tensor> tensor;
  if (data) {
    const tensorflow::core::RefCountPtr<PooledBuffer> buffer(
        new PooledBuffer(std::move(data), bytes));
    tensor = std::make_shared<tensorflow::Tensor>(type, sizes, buffer.get());
  } else {
    tensor = std::make_shared<tensorflow::Tensor>(type, sizes);
    if (!tensor->IsInitialized()) return NoMemory(bytes);
  }
  char* const values = static_cast<char*>(tensor->data());
  return Array{dtype, std::move(shape), values, std::move(tensor),
               /*is_whole=*/true};
}

size_t host::ObjectBytes(DType dtype) {
  switch (static_cast<tensorflow::DataType>(dtype)) {
    case tensorflow::DT_STRING:
      return sizeof(tstring);
    case tensorflow::DT_VARIANT:
      return sizeof(tensorflow::Variant);
    case tensorflow::DT_RESOURCE:
      return sizeof(tensorflow::ResourceHandle);
    default:
      return 0;
  }
}

void host::CopyObjects(DType dtype, const char* from, char* to, int64_t count) {
  if (dtype == DType::kString) return CopyAs<tstring>(from, to, count);
  if (dtype == DType::kVariant)
    return CopyAs<tensorflow::Variant>(from, to, count);
  CopyAs<tensorflow::ResourceHandle>(from, to, count);
}

absl::string_view host::StringAt(const char* data, int64_t index) {
  return reinterpret_cast<const tstring*>(data)[index];
}

void host::SetString(char* data, int64_t index, absl::string_view text) {
  Assign(text, reinterpret_cast<tstring*>(data) + index);
}

}  // namespace tfsnap
