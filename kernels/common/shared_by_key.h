// Objects that several datasets share. tf.data rebuilds a dataset from its
// graph whenever it optimises a pipeline, so what must outlast that is found
// again by a key that the graph carries.
#ifndef TFSNAP_KERNELS_COMMON_SHARED_BY_KEY_H_
#define TFSNAP_KERNELS_COMMON_SHARED_BY_KEY_H_

#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace tfsnap {

// The live object with this key, or else a new one made from `args`.
template <typename T, typename... Args>
std::shared_ptr<T> SharedByKey(const std::string& key, Args&&... args) {
  static auto& mu = *new std::mutex;
  static auto& live = *new std::map<std::string, std::weak_ptr<T>>;
  std::lock_guard lock(mu);
  if (std::shared_ptr<T> found = live[key].lock()) return found;
  std::shared_ptr<T> made(new T(std::forward<Args>(args)...), [key](T* t) {
    delete t;
    std::lock_guard lock(mu);
    const auto it = live.find(key);
    if (it != live.end() && it->second.expired()) live.erase(it);
  });
  live[key] = made;
  return made;
}

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_COMMON_SHARED_BY_KEY_H_
