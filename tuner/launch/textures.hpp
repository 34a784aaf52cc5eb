#pragma once

#include <compare>
#include <cstdint>
#include <map>

#include "tuner/launch/driver.hpp"
#include "tuner/launch/run.hpp"

namespace tiletune::launch {

/// One kernel's texture objects. Making one takes far longer than a launch, so they are kept. Not thread-safe.
class Textures {
 public:
  Textures() = default;
  Textures(const Textures&) = delete;
  Textures& operator=(const Textures&) = delete;
  ~Textures();

  /// In the current context. One that a graph captures is never dropped.
  BoundTexture bind(const TextureRange& range, bool captured);

  /// Once thousands have gathered, waits for the current context and drops its textures. Call it between calls, and not
  /// while capturing.
  void trim();

 private:
  struct Key {
    unsigned long long context_id;  ///< Unlike a handle, never used again after a reset.
    std::uintptr_t begin, end;
    int texel_bytes;

    auto operator<=>(const Key&) const = default;
  };
  struct Entry {
    CUtexObject object;
    bool captured;
  };

  void drop_in_current_context(bool captured_too);

  std::map<Key, Entry> entries_;
  std::size_t made_since_trim_ = 0;
};

}  // namespace tiletune::launch
