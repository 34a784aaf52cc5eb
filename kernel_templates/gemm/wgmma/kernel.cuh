// GEMM on Hopper's tensor cores. Blocks are persistent: one thread keeps a ring of stages full, and up to three
// warpgroups multiply them and store the tiles.
#include "kernel_templates/gemm/common/persistent.cuh"
#include "kernel_templates/gemm/common/reduce.cuh"
#include "kernel_templates/gemm/common/repack.cuh"
#include "kernel_templates/gemm/wgmma/multiply.cuh"
#include "kernel_templates/gemm/wgmma/store.cuh"

namespace tiletune::gemm::wgmma {

constexpr bool ping_pong = geometry.consumers == Consumers::ping_pong;

inline void consume(const RingArguments& args, Ring<stage> ring, int warp) {
  const int warpgroup = warp / 4, slab = ping_pong ? 0 : warpgroup * slabs;
  if (geometry.tma_store && threadIdx.x == 0) prefetch(args.d);
  const Tiles<stage> tiles(args);
  StripWriter writer(warp);
  Sums sums;
  follow_previous_kernel(args.gemm);

  int turn = 0;
  for (u32 index = tiles.first(); index < tiles.end(); index += tiles.stride(), turn ^= 1) {
    const Work work = tiles[index];
    if (ping_pong && turn != warpgroup) {
      ring.skip(work.steps * stages_in_step);
      continue;
    }
    // A barrier tells phases apart only by parity, so a warpgroup may not look at the ring before its turn.
    if (ping_pong && index != tiles.first()) sync_threads(1 + turn, 2 * warpgroup_threads);
    const auto pass_turn = [&] {
      if (ping_pong && index + tiles.stride() < tiles.end()) arrive_threads(2 - turn, 2 * warpgroup_threads);
    };
    multiply_tile(ring, slab, work.steps, sums, pass_turn);

#pragma unroll
    for (int s = 0; s < slabs; ++s) {
      const int offset = (slab + s) * slab_rows;
      const Place first{work.batch, work.row + (geometry.swap ? 0 : offset),
                        work.column + (geometry.swap ? offset : 0)};
      if (args.gemm.splits > 1) {
        store_partial_slab(args.gemm, work.split, first, sums[s]);
      } else {
        writer.store(args, first, sums[s]);
      }
    }
  }
  writer.drain();
}

extern "C" __global__ void __launch_bounds__(geometry.threads(), 1)
    multiply(const __grid_constant__ RingArguments args) {
  run_persistent_block<stage, geometry.crew(), geometry.ring_offset()>(
      args, [&](const Ring<stage>& ring, int warp) { consume(args, ring, warp); });
}

}  // namespace tiletune::gemm::wgmma
