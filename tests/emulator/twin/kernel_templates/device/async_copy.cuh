#pragma once

#include "kernel_templates/device/block.cuh"

namespace tiletune {

template <int Bytes>
void copy_async(void* to_shared, const void* from_global, int valid_bytes = Bytes) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
  if (__CUDA_ARCH__ < 800) emulator::fault("an asynchronous copy needs sm_80");
  emulator::start_copy(to_shared, from_global, Bytes, valid_bytes);
}

template <int Bytes>
void copy_async_if(bool wanted, void* to_shared, const void* from_global) {
  if (wanted) copy_async<Bytes>(to_shared, from_global);
}

inline void commit_copies() { emulator::commit_copy_group(); }

template <int Pending>
void wait_for_copies() {
  emulator::finish_copy_groups(Pending);
}

}  // namespace tiletune
