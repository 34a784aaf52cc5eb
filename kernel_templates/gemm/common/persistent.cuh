// Blocks that stay on their SMs and take tile after tile, in clusters that share their loads.
#pragma once

#include "kernel_templates/gemm/common/ring.cuh"

namespace tiletune::gemm {

constexpr int stages_in_step = form.is_split() ? split_terms : 1;

/// This block's tiles. A cluster takes cluster_m x cluster_n at a time; those beyond D load zeros and store nothing.
template <Stage S>
class Tiles {
 public:
  static constexpr int tile_m = S.a().rows, tile_n = S.b().rows, depth = S.depth();
  static constexpr int cluster_m = S.b().sharers, cluster_n = S.a().sharers, cluster = cluster_m * cluster_n;

  explicit Tiles(const RingArguments& args)
      : args_(args), schedule_(args.gemm, tile_m * cluster_m, tile_n * cluster_n, depth) {}

  static u32 first() { return blockIdx.x / cluster; }
  static u32 stride() { return gridDim.x / cluster; }
  u32 end() const { return schedule_.size(); }

  Work operator[](u32 index) const {
    Work work = schedule_[index];
    work.row += rank_m() * tile_m;
    work.column += rank_n() * tile_n;
    return work;
  }

  PanelSource<S.a()> a_panels(const Work& work) const {
    return {args_.a, work.row, layer_of(args_.gemm.a, work.batch), rank_n(), static_cast<u16>(first_row << rank_m())};
  }

  PanelSource<S.b()> b_panels(const Work& work) const {
    return {args_.b, work.column, layer_of(args_.gemm.b, work.batch), rank_m(),
            static_cast<u16>(first_column << rank_n() * cluster_m)};
  }

 private:
  /// A's panel goes to the blocks in the same row of the cluster, and B's to those in the same column.
  static constexpr int first_column = (1 << cluster_m) - 1, first_row = ((1 << cluster) - 1) / first_column;

  static int rank_m() { return blockIdx.x % cluster_m; }
  static int rank_n() { return blockIdx.x % cluster / cluster_m; }

  const RingArguments& args_;
  Schedule schedule_;
};

template <Stage S>
inline void produce(Ring<S> ring, const Tiles<S>& tiles, Work work) {
  wait_for_previous_kernel();
  for (u32 index = tiles.first(); index < tiles.end(); index += tiles.stride(), work = tiles[index]) {
    const auto a = tiles.a_panels(work);
    const auto b = tiles.b_panels(work);
#pragma unroll 1
    for (int step = work.first_step; step < work.first_step + work.steps; ++step) {
#pragma unroll
      for (int term = 0; term < stages_in_step; ++term) ring.fill(a, b, step, stages_in_step - 1 - term, term);
    }
  }
}

/// The whole of a kernel. Each consumer calls `consume(ring, warp)`, which goes through the stages of `Tiles`.
template <Stage S, Crew C, int RingOffset, class Consume>
__forceinline__ void run_persistent_block(const RingArguments& args, const Consume& consume) {
  constexpr int producer = C.consumers, readers = C.readers, threads = C.threads(), start_barrier = 3;
  constexpr bool clustered = Tiles<S>::cluster > 1;
  const auto await_barriers = [] { clustered ? meet_cluster() : sync_threads(start_barrier, threads); };
  const int warp = warp_uniform(threadIdx.x / 32);
  const Ring<S> ring(dynamic_shared() + RingOffset, args.stages);
  ring.init_barriers(warp, readers);

  if (warp >= producer) {
    // Every step to the first load counts, so the producer prepares while the others set up the barriers.
    if (warp == producer && elect_lane()) {
      prefetch(args.a);
      prefetch(args.b);
    }
    const Tiles<S> tiles(args);
    const Work first = tiles[tiles.first()];
    if (warp == producer && tiles.first() < tiles.end() && elect_lane()) {
      prefetch_steps<S>(args, tiles.a_panels(first), tiles.b_panels(first), first);
    }
    await_barriers();
    if constexpr (C.trades_registers) lower_registers_to<40>();
    if (warp == producer && elect_lane()) produce(ring, tiles, first);
    __syncwarp();
  } else {
    await_barriers();
    if constexpr (C.trades_registers) raise_registers_to<232>();
    consume(ring, warp);
  }
  if constexpr (clustered) meet_cluster();
}

}  // namespace tiletune::gemm
