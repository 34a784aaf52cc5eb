#pragma once

#include "tests/emulator/twin/runtime.hpp"

namespace tiletune {

/// It reads both ends, so that the sanitizer sees a run that leaves its array.
inline void prefetch_bytes(const void* address, u32 bytes) {
  if (bytes == 0 || (reinterpret_cast<u64>(address) | bytes) % 16 != 0)
    emulator::fault("a bulk prefetch is empty or misaligned");
  const auto* first = static_cast<const volatile char*>(address);
  [[maybe_unused]] const int ends = first[0] + first[bytes - 1];
}

}  // namespace tiletune
