#pragma once

#include "kernel_templates/device/block.cuh"

namespace tiletune {

template <class T>
T kept(T value) {
  return __shfl_sync(all_lanes, value, threadIdx.x % 32);
}

}  // namespace tiletune
