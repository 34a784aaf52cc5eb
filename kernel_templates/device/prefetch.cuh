// Asking L2 for a run of bytes with one instruction (sm_90 and later).
#pragma once

#include "support/integers.hpp"

namespace tiletune {

/// The address and the size are multiples of 16. L2 is coherent, so the previous kernel may still be writing there.
inline void prefetch_bytes(const void* address, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}

}  // namespace tiletune
