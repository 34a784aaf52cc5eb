#include "tuner/launch/textures.hpp"

#include <algorithm>

#include "support/integers.hpp"

namespace tiletune::launch {
namespace {

constexpr std::uintptr_t texture_alignment_bytes = 512;  // The strictest of any architecture.

/// 0 if there is none.
unsigned long long current_context_id() {
  unsigned long long id = 0;
  return driver().cuCtxGetId(nullptr, &id) == CUDA_SUCCESS ? id : 0;
}

CUtexObject make_texture(std::uintptr_t begin, std::uintptr_t end, int texel_bytes) {
  CUDA_RESOURCE_DESC resource{.resType = CU_RESOURCE_TYPE_LINEAR};
  resource.res.linear = {.devPtr = begin,
                         .format = texel_bytes == 2 ? CU_AD_FORMAT_UNSIGNED_INT16 : CU_AD_FORMAT_UNSIGNED_INT32,
                         .numChannels = static_cast<unsigned>(ceil_div(texel_bytes, 4)),
                         .sizeInBytes = end - begin};
  const CUDA_TEXTURE_DESC reading{.flags = CU_TRSF_READ_AS_INTEGER};
  const CaptureExemption exemption;
  CUtexObject object = 0;
  require(driver().cuTexObjectCreate(&object, &resource, &reading, nullptr), "making a texture of an operand");
  return object;
}

}  // namespace

// Those of other contexts go with their context, which may be gone already.
Textures::~Textures() { drop_in_current_context(true); }

BoundTexture Textures::bind(const TextureRange& range, bool captured) {
  const auto address = [](const std::byte* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  const Key key{.context_id = current_context_id(),
                .begin = address(range.begin) / texture_alignment_bytes * texture_alignment_bytes,
                .end = round_up(address(range.end), static_cast<std::uintptr_t>(range.texel_bytes)),
                .texel_bytes = range.texel_bytes};
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    found = entries_.emplace(key, Entry{make_texture(key.begin, key.end, key.texel_bytes), captured}).first;
    ++made_since_trim_;
  }
  found->second.captured |= captured;
  return {found->second.object, static_cast<std::int64_t>(address(range.base) - key.begin) / range.texel_bytes};
}

void Textures::trim() {
  constexpr std::size_t most_textures = 4096;
  if (made_since_trim_ < most_textures) return;
  made_since_trim_ = 0;
  drop_in_current_context(false);
}

void Textures::drop_in_current_context(bool captured_too) {
  if (entries_.empty()) return;
  // A launch that is still queued needs its textures. If the wait is refused, they stay.
  const CaptureExemption exemption;
  if (driver().cuCtxSynchronize() != CUDA_SUCCESS) return;
  std::erase_if(entries_, [&, id = current_context_id()](const auto& item) {
    const auto& [key, entry] = item;
    if (key.context_id != id || (entry.captured && !captured_too)) return false;
    driver().cuTexObjectDestroy(entry.object);
    return true;
  });
}

}  // namespace tiletune::launch
