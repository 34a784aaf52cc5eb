// Blocks that stay on their SMs and take tile after tile, in clusters that share their loads.
#pragma once

#include "kernel_templates/gemm/common/tma/ring.cuh"

namespace tiletune::gemm {

/// This block's tiles. A cluster takes cluster_m x cluster_n at a time, of which some may lie beyond D.
/// Where its blocks also divide k, the grid has a cluster for every such group of tiles.
template <StageLayout S>
class PersistentSchedule {
 public:
  static constexpr int tile_m = S.a().rows, tile_n = S.b().rows, depth = S.depth();
  static constexpr int cluster_m = S.b().multicast, cluster_n = S.a().multicast, cluster_k = S.cluster_k;
  static constexpr int cluster = S.multicast() * cluster_k;

  explicit PersistentSchedule(const RingArguments& args)
      : args_(args), schedule_(args.gemm, tile_m * cluster_m, tile_n * cluster_n, depth) {}

  static u32 first() { return blockIdx.x / cluster; }
  static u32 stride() { return gridDim.x / cluster; }
  u32 end() const { return schedule_.size(); }

  static int rank_k() { return blockIdx.x / S.multicast() % cluster_k; }
  /// The rank of the block that has the other half of k.
  static int partner() { return blockIdx.x % cluster ^ S.multicast(); }

  WorkTile operator[](u32 index) const {
    WorkTile work = schedule_[index];
    work.row += rank_m() * tile_m;
    work.column += rank_n() * tile_n;
    move_into_d(work, args_, tile_m, tile_n);
    if constexpr (cluster_k > 1) {
      work.first_step += rank_k() * (work.steps / 2);
      work.steps = (work.steps + rank_k()) / 2;
    }
    return work;
  }

  TmaSource<S.a()> a_source(const WorkTile& work) const {
    return {args_.a,
            work.row,
            layer_of<S>(args_.gemm.a, work.batch),
            static_cast<int>(args_.gemm.m),
            rank_n(),
            static_cast<u16>(first_row << (first_sharer<S>() + rank_m()))};
  }

  TmaSource<S.b()> b_source(const WorkTile& work) const {
    return {args_.b,
            work.column,
            layer_of<S>(args_.gemm.b, work.batch),
            static_cast<int>(args_.gemm.n),
            rank_m(),
            static_cast<u16>(first_column << (first_sharer<S>() + rank_n() * cluster_m))};
  }

 private:
  /// A's tile goes to the blocks in the same row of the cluster, and B's to those in the same column.
  static constexpr int first_column = (1 << cluster_m) - 1, first_row = ((1 << S.multicast()) - 1) / first_column;

  static int rank_m() { return blockIdx.x % cluster_m; }
  static int rank_n() { return blockIdx.x % S.multicast() / cluster_m; }

  const RingArguments& args_;
  Schedule<S.grouped> schedule_;
};

template <StageLayout S>
inline void produce(Ring<S> ring, const PersistentSchedule<S>& tiles, WorkTile work) {
  wait_for_previous_kernel();
  for (u32 index = tiles.first(); index < tiles.end(); index += tiles.stride(), work = tiles[index]) {
    const auto a = tiles.a_source(work);
    const auto b = tiles.b_source(work);
#pragma unroll 1
    for (int step = work.first_step; step < work.first_step + work.steps; ++step) {
#pragma unroll
      for (int term = 0; term < S.terms; ++term) ring.fill(a, b, step, S.terms - 1 - term, term);
    }
  }
}

/// The whole of a kernel. Each consumer calls `consume(ring, warp)`, which goes through the schedule's stages.
template <StageLayout S, WarpRoles Roles, int RingOffset, class Consume>
__forceinline__ void run_persistent_block(const RingArguments& args, const Consume& consume) {
  constexpr int producer = Roles.consumers, readers = Roles.readers, threads = Roles.threads(), start_barrier = 3;
  constexpr bool clustered = PersistentSchedule<S>::cluster > 1;
  const auto await_barriers = [] {
    if constexpr (clustered) return sync_cluster_relaxed();
    sync_threads(start_barrier, threads);
  };
  const int warp = warp_uniform(threadIdx.x / 32);
  const Ring<S> ring(dynamic_shared() + RingOffset, args.stages);
  ring.init_barriers(warp, readers);
  if constexpr (S.grouped) {
    if (warp == 0) {
      wait_for_previous_kernel();
      GroupSchedule::fill_table(args.gemm, S.a().rows * PersistentSchedule<S>::cluster_m);
    }
    __syncthreads();
  }

  if (warp >= producer) {
    // Every step to the first load counts, so the producer prepares while the others set up the barriers.
    if (warp == producer && is_elected()) {
      prefetch(args.a);
      prefetch(args.b);
    }
    const PersistentSchedule<S> tiles(args);
    const WorkTile first = tiles[tiles.first()];
    if (!S.grouped && warp == producer && tiles.first() < tiles.end() && is_elected()) {
      prefetch_steps<S>(args, tiles.a_source(first), tiles.b_source(first), first);
    }
    await_barriers();
    if constexpr (Roles.trades_registers) lower_registers_to<40>();
    if (warp == producer && is_elected()) produce(ring, tiles, first);
    __syncwarp();
    if (S.cluster_k > 1 && tiles.first() < tiles.end()) sync_cluster_relaxed();  // where the consumers trade sums
  } else {
    await_barriers();
    if constexpr (Roles.trades_registers) raise_registers_to<232>();
    consume(ring, warp);
  }
  if constexpr (clustered) sync_cluster_relaxed();
}

}  // namespace tiletune::gemm
