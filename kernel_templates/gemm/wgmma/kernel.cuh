// GEMM on Hopper's tensor cores. Blocks are persistent: one thread keeps a ring of stages full, and up to three
// warpgroups multiply them and store the tiles.
#include "kernel_templates/gemm/common/reduce.cuh"
#include "kernel_templates/gemm/common/repack.cuh"
#include "kernel_templates/gemm/wgmma/multiply.cuh"
#include "kernel_templates/gemm/wgmma/store.cuh"

namespace tiletune::gemm::wgmma {

constexpr int cluster = geometry.cluster(), warpgroups = geometry.warpgroups();
constexpr int stages_in_step = form.is_split() ? split_terms : 1;
constexpr bool ping_pong = geometry.consumers == Consumers::ping_pong;

/// This block's tiles. A cluster takes cluster_m x cluster_n at a time; those beyond D load zeros and store nothing.
class Tiles {
 public:
  explicit Tiles(const Arguments& args)
      : schedule_(args, geometry.tile_m * geometry.cluster_m, geometry.tile_n * geometry.cluster_n, stage.depth()) {}

  static u32 first() { return blockIdx.x / cluster; }
  static u32 stride() { return gridDim.x / cluster; }
  u32 end() const { return schedule_.size(); }
  static int rank_m() { return blockIdx.x % geometry.cluster_m; }
  static int rank_n() { return blockIdx.x % cluster / geometry.cluster_m; }

  Work operator[](u32 index) const {
    Work work = schedule_[index];
    work.row += rank_m() * geometry.tile_m;
    work.column += rank_n() * geometry.tile_n;
    return work;
  }

 private:
  Schedule schedule_;
};

/// A's panel goes to the blocks in the same row of the cluster, and B's to those in the same column.
constexpr int first_column = (1 << geometry.cluster_m) - 1, first_row = ((1 << cluster) - 1) / first_column;

inline PanelSource<stage.a()> a_panels(const RingArguments& args, const Work& work) {
  return {args.a, work.row, layer_of(args.gemm.a, work.batch), Tiles::rank_n(),
          static_cast<u16>(first_row << Tiles::rank_m())};
}

inline PanelSource<stage.b()> b_panels(const RingArguments& args, const Work& work) {
  return {args.b, work.column, layer_of(args.gemm.b, work.batch), Tiles::rank_m(),
          static_cast<u16>(first_column << Tiles::rank_n() * geometry.cluster_m)};
}

inline void produce(const RingArguments& args, Ring<stage> ring, const Tiles& tiles, Work work) {
  wait_for_previous_kernel();
  for (u32 index = Tiles::first(); index < tiles.end(); index += Tiles::stride(), work = tiles[index]) {
    const auto a = a_panels(args, work);
    const auto b = b_panels(args, work);
#pragma unroll 1
    for (int step = work.first_step; step < work.first_step + work.steps; ++step) {
#pragma unroll
      for (int term = 0; term < stages_in_step; ++term) ring.fill(a, b, step, stages_in_step - 1 - term, term);
    }
  }
}

inline void consume(const RingArguments& args, Ring<stage> ring, int warp) {
  const int warpgroup = warp / 4, slab = ping_pong ? 0 : warpgroup * slabs;
  const Tiles tiles(args.gemm);
  StripWriter writer(warp);
  Sums sums;
  follow_previous_kernel(args.gemm);

  int turn = 0;
  for (u32 index = Tiles::first(); index < tiles.end(); index += Tiles::stride(), turn ^= 1) {
    const Work work = tiles[index];
    if (ping_pong && turn != warpgroup) {
      ring.skip(work.steps * stages_in_step);
      continue;
    }
    // A barrier tells phases apart only by parity, so a warpgroup may not look at the ring before its turn.
    if (ping_pong && index != Tiles::first()) sync_threads(1 + turn, 2 * warpgroup_threads);
    const auto pass_turn = [&] {
      if (ping_pong && index + Tiles::stride() < tiles.end()) arrive_threads(2 - turn, 2 * warpgroup_threads);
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

inline void await_barriers() {
  constexpr int threads = geometry.threads();
  cluster > 1 ? meet_cluster() : sync_threads(3, threads);
}

extern "C" __global__ void __launch_bounds__(geometry.threads(), 1)
    multiply(const __grid_constant__ RingArguments args) {
  constexpr int producer = 4 * warpgroups, ring_offset = geometry.ring_offset(),
                readers = 4 * geometry.warpgroups_on_tile();
  constexpr bool trades_registers = geometry.trades_registers();
  const int warp = warp_uniform(threadIdx.x / 32);
  const Ring<stage> ring(dynamic_shared() + ring_offset, args.stages);
  ring.init_barriers(warp, readers);

  if (warp >= producer) {
    // Every step to the first load counts, so the producer prepares while the others set up the barriers.
    if (warp == producer && elect_lane()) {
      prefetch(args.a);
      prefetch(args.b);
    }
    const Tiles tiles(args.gemm);
    const Work first = tiles[Tiles::first()];
    if (warp == producer && Tiles::first() < tiles.end() && elect_lane()) {
      prefetch_steps<stage>(args, a_panels(args, first), b_panels(args, first), first);
    }
    await_barriers();
    if constexpr (trades_registers) lower_registers_to<40>();
    if (warp == producer && elect_lane()) produce(args, ring, tiles, first);
    __syncwarp();
  } else {
    await_barriers();
    if (geometry.tma_store && threadIdx.x == 0) prefetch(args.d);
    if constexpr (trades_registers) raise_registers_to<232>();
    consume(args, ring, warp);
  }
  if constexpr (cluster > 1) meet_cluster();
}

}  // namespace tiletune::gemm::wgmma
