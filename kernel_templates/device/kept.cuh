// Values that stay in a register. To spare one, the compiler would rather work a value out from the thread's index
// again in every turn of a loop, but it never repeats a shuffle. All lanes of a warp make these calls together.
#pragma once

#include "kernel_templates/device/block.cuh"

namespace tiletune {

template <class Integer>
inline Integer kept(Integer value) {
  return __shfl_sync(all_lanes, value, threadIdx.x % 32);
}

/// An address in shared memory.
template <class T>
inline T* kept(T* pointer) {
  return static_cast<T*>(__cvta_shared_to_generic(kept(shared_address(pointer))));
}

}  // namespace tiletune
