// GEMM on Hopper's tensor cores. Blocks are persistent: one thread keeps a ring of stages full, and up to three
// warpgroups multiply them and store the tiles.
#include "kernel_templates/gemm/common/reduce.cuh"
#include "kernel_templates/gemm/common/repack.cuh"
#include "kernel_templates/gemm/common/tma/persistent.cuh"
#include "kernel_templates/gemm/wgmma/mainloop.cuh"
#include "kernel_templates/gemm/wgmma/pair.cuh"
#include "kernel_templates/gemm/wgmma/staged_store.cuh"
#include "kernel_templates/gemm/wgmma/store.cuh"
#include "kernel_templates/gemm/wgmma/tma_epilogue.cuh"

namespace tiletune::gemm::wgmma {

using Epilogue = FusedEpilogue<geometry.traits, Formula>;
constexpr StageLayout stage = geometry.stage();
constexpr int slabs = geometry.slabs();
constexpr bool ping_pong = geometry.consumers == Consumers::ping_pong;

using Writer =
    select_t<geometry.has_tma_epilogue(), TmaWriter<geometry, Epilogue>,
             select_t<geometry.staged_epilogue, StagedWriter<geometry, Epilogue>, SlabWriter<geometry, Epilogue>>>;

template <class Writer>
inline void consume(const RingArguments& args, Ring<stage> ring, int warp) {
  const int warpgroup = warp / 4, slab = ping_pong ? 0 : warpgroup * slabs;
  if (geometry.tma_store && threadIdx.x == 0) prefetch(args.arrays[0]);
  const PersistentSchedule<stage> tiles(args);
  Writer writer(warp);
  float acc[slabs][geometry.acc_in_slab()];
  follow_previous_kernel(args.gemm);

  int turn = 0;
  for (u32 index = tiles.first(); index < tiles.end(); index += tiles.stride(), turn ^= 1) {
    const WorkTile work = tiles[index];
    if (ping_pong && turn != warpgroup) {
      ring.skip(work.steps * stage.terms);
      continue;
    }
    // A barrier tells phases apart only by parity, so a warpgroup may not look at the ring before its turn.
    if (ping_pong && index != tiles.first()) sync_threads(1 + turn, 2 * warpgroup_threads);
    const auto at_last_step = [&] {
      if (ping_pong && index + tiles.stride() < tiles.end()) arrive_threads(2 - turn, 2 * warpgroup_threads);
      if constexpr (geometry.has_tma_epilogue()) {
        if (geometry.cluster_k == 1 || warpgroup == tiles.rank_k()) writer.request_first_inputs(args, work, slab);
      }
    };
    writer.prepare(args.gemm, work);
    run_mainloop<geometry>(args.gemm, ring, work, slab, acc, at_last_step);
    if (geometry.cluster_k > 1 && !add_partners_sums<geometry>(ring.data(0), warpgroup, acc)) break;
    writer.store(args, work, slab, acc);
  }
  writer.drain();
}

extern "C" __global__ void __launch_bounds__(geometry.threads(), 1)
    TILETUNE_ENTRY(const __grid_constant__ RingArguments args) {
  run_persistent_block<stage, geometry.roles(), geometry.ring_offset()>(
      args, [&](const Ring<stage>& ring, int warp) { consume<Writer>(args, ring, warp); });
}

TILETUNE_REPACK_KERNEL(geometry.traits)
TILETUNE_REDUCE_KERNEL(Epilogue)

}  // namespace tiletune::gemm::wgmma
