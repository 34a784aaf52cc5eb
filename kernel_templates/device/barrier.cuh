// Barriers in shared memory that count arrivals and bytes (sm_90 and later).
#pragma once

#include "kernel_templates/device/block.cuh"

namespace tiletune {

/// A phase ends when all arrivals and all expected bytes are in, and then the next begins.
struct alignas(8) Barrier {
  u64 state;

  /// One thread initialises; `publish_barriers` and a block or cluster barrier follow.
  void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals));
  }

  void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory"); }

  /// Arrives, and makes the phase wait for that many bytes of bulk copies too.
  void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }

  /// Waits for the phase of this parity to end. The first phase has parity 0, so on a fresh barrier 1 passes at once.
  void wait(int parity) {
    const u32 address = shared_address(this);
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }"
                 :
                 : "r"(address), "r"(parity)
                 : "memory");
  }
};

inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

/// Orders this thread's ordinary shared loads and stores before later accesses by TMA or wgmma.
inline void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

}  // namespace tiletune
