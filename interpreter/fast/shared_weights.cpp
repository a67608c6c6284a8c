#include "interpreter/fast/shared_weights.h"

#include <map>
#include <mutex>

namespace circlet::fast {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<const PackedMatrices>> by_key;
};

struct Registered {
  std::shared_ptr<Registry> registry;
  std::string key;
  /// While it lives, no other constant can get its identity.
  Constant source;
  PackedMatrices packed;

  ~Registered() {
    const std::scoped_lock lock(registry->mutex);
    const auto entry = registry->by_key.find(key);
    if (entry != registry->by_key.end() && entry->second.expired()) registry->by_key.erase(entry);
  }
};

}  // namespace

std::shared_ptr<const PackedMatrices> shared_weights(const Constant& weights, std::string_view form,
                                                     const std::function<PackedMatrices()>& pack) {
  static const auto registry = std::make_shared<Registry>();
  const std::string key = fmt::format("{} in panels of {}: {}", form, simd().panel_width, weights.identity());
  std::unique_lock lock(registry->mutex);
  if (const auto entry = registry->by_key.find(key); entry != registry->by_key.end()) {
    if (std::shared_ptr<const PackedMatrices> known = entry->second.lock()) return known;
  }
  lock.unlock();
  const std::shared_ptr<const Registered> owner(new Registered{registry, key, weights, pack()});
  std::shared_ptr<const PackedMatrices> packed(owner, &owner->packed);
  lock.lock();
  registry->by_key[key] = packed;
  return packed;
}

}  // namespace circlet::fast
