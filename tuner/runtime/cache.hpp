#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <utility>

namespace tiletune::runtime {

/// A thread-safe map that keeps about its most recently used entries, at most `2 * generation` of them.
///
/// Entries live in a young and an old generation, and a full young one replaces the old. Unlike a list in order of use,
/// that lets a hit take only a shared lock. The caller supplies the hash, which need not cover all of the key.
template <class Key, class Value>
class Cache {
 public:
  using Pointer = std::shared_ptr<Value>;

  explicit Cache(std::size_t generation) : generation_(generation) {}

  /// Null if it is absent. `probe` is anything that compares equal to its key.
  template <class Probe>
  Pointer find(std::size_t hash, const Probe& probe) {
    {
      const std::shared_lock lock(mutex_);
      if (const auto found = locate(young_, hash, probe); found != young_.end()) return found->second.value;
    }
    Map evicted;  // Destroyed outside the lock, since that may call the driver.
    const std::scoped_lock lock(mutex_);
    if (const auto found = locate(young_, hash, probe); found != young_.end()) return found->second.value;
    const auto found = locate(old_, hash, probe);
    if (found == old_.end()) return nullptr;
    Entry entry = std::move(old_.extract(found).mapped());
    evicted = make_room();
    return young_.emplace(hash, std::move(entry))->second.value;
  }

  /// Replaces any entry with this key.
  void put(std::size_t hash, Key key, Pointer value) {
    Map evicted;
    const std::scoped_lock lock(mutex_);
    for (Map* map : {&young_, &old_}) {
      if (const auto found = locate(*map, hash, key); found != map->end()) {
        found->second.value.swap(value);
        return;
      }
    }
    evicted = make_room();
    young_.emplace(hash, Entry{std::move(key), std::move(value)});
  }

 private:
  struct Entry {
    Key key;
    Pointer value;
  };
  using Map = std::unordered_multimap<std::size_t, Entry>;

  template <class Probe>
  static typename Map::iterator locate(Map& map, std::size_t hash, const Probe& probe) {
    for (auto [entry, end] = map.equal_range(hash); entry != end; ++entry) {
      if (entry->second.key == probe) return entry;
    }
    return map.end();
  }

  Map make_room() { return young_.size() < generation_ ? Map{} : std::exchange(old_, std::exchange(young_, {})); }

  std::size_t generation_;
  std::shared_mutex mutex_;
  Map young_, old_;
};

}  // namespace tiletune::runtime
