// Copies from global to shared memory that pass no register (sm_80 and later).
#pragma once

#include "kernel_templates/device/block.cuh"

namespace tiletune {

/// Starts a copy of 4, 8 or 16 bytes, aligned to their size. Only `valid_bytes` are read; the rest become zeros.
template <int Bytes>
inline void copy_async(void* to_shared, const void* from_global, int valid_bytes = Bytes) {
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to_shared)),
                 "l"(from_global), "r"(valid_bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %2, %3;" ::"r"(shared_address(to_shared)),
                 "l"(from_global), "n"(Bytes), "r"(valid_bytes)
                 : "memory");
  }
}

/// The same, if it is `wanted`. Around an `if`, the compiler would work out the addresses anew for each copy.
template <int Bytes>
inline void copy_async_if(bool wanted, void* to_shared, const void* from_global) {
  const u32 to = shared_address(to_shared), predicate = wanted;
  if constexpr (Bytes == 16) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p cp.async.cg.shared.global.L2::128B [%0], [%1], 16; }"
                 :
                 : "r"(to), "l"(from_global), "r"(predicate)
                 : "memory");
  } else {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p cp.async.ca.shared.global.L2::128B [%0], [%1], %3; }"
                 :
                 : "r"(to), "l"(from_global), "r"(predicate), "n"(Bytes)
                 : "memory");
  }
}

/// Closes a group of this thread's copies. A group may be empty.
inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most the newest `Pending` of this thread's groups are unfinished.
template <int Pending>
inline void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

}  // namespace tiletune
