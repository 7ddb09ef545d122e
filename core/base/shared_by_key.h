// Objects that several datasets share. tf.data rebuilds a dataset from its
// graph whenever it optimises a pipeline, so what must outlast that is found
// again by a key that the graph carries.
#ifndef TFSNAP_CORE_BASE_SHARED_BY_KEY_H_
#define TFSNAP_CORE_BASE_SHARED_BY_KEY_H_

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/base/brief_mutex.h"
#include "core/base/process_bound.h"

namespace tfsnap {

// The live object with this key, or else a new one made from `args`.
template <typename T, typename... Args>
std::shared_ptr<T> SharedByKey(const std::string& key, Args&&... args) {
  static auto& mu = *new BriefMutex;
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

// The same, but a forked child gets objects of its own.
template <typename T, typename... Args>
std::shared_ptr<T> SharedInProcess(const std::string& key, Args&&... args) {
  return SharedByKey<T>(std::to_string(ForkCount()) + " " + key,
                        std::forward<Args>(args)...);
}

}  // namespace tfsnap

#endif  // TFSNAP_CORE_BASE_SHARED_BY_KEY_H_
