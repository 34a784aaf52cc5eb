#pragma once

#include "kernel_templates/device/block.cuh"

namespace tiletune {

struct alignas(8) Barrier {
  u64 state;

  void init(int arrivals) { emulator::init_barrier(this, arrivals); }
  void arrive() { emulator::arrive_at_barrier(this, 0); }
  void arrive_expecting(int bytes) { emulator::arrive_at_barrier(this, bytes); }
  void wait(int parity) { emulator::wait_at_barrier(this, parity); }
};

inline void publish_barriers() {}
inline void fence_async_proxy() {}

}  // namespace tiletune
