// GEMM on Hopper's tensor cores for a D with too few tiles to fill the GPU. The blocks of a cluster each take a part of
// k, and add their accumulators through one another's shared memory, in rank order.
#include "kernel_templates/gemm/common/reduce.cuh"
#include "kernel_templates/gemm/common/repack.cuh"
#include "kernel_templates/gemm/common/tma/quantised.cuh"
#include "kernel_templates/gemm/skinny/geometry.hpp"

namespace tiletune::gemm::skinny {

using Epilogue = FusedEpilogue<geometry.traits, Formula>;
constexpr StageLayout stage = geometry.stage();
constexpr int tile_m = geometry.tile_m(), tile_n = geometry.tile_n(), pitch = geometry.acc_pitch();
constexpr int threads = geometry.threads(), consumer_threads = geometry.consumer_threads();

/// Leaves the block's accumulators at `tile`, which lies over the drained stages, in rows as D has them.
template <Traits T>
inline void consume(const Arguments& args, Ring<stage> ring, const WorkTile& work, int warp, float* tile) {
  const int steps = work.steps;
  type_of<T.accumulator()> acc[1][geometry.tile_narrow / 2];
  if constexpr (has_quantised_loop<T>) {
    if (steps > 0) multiply_quantised<T>(args, ring, work, warp / 4, acc, [] {});
  } else {
    if (steps > 0) multiply_stages(ring, warp / 4, steps, acc, [] {});
  }
  sync_threads(1, consumer_threads);
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < geometry.tile_narrow / 2; ++i) {
    const int wide = warp * 16 + lane / 4 + i / 2 % 2 * 8, narrow = i / 4 * 8 + lane % 4 * 2 + i % 2;
    tile[geometry.few_rows ? narrow * pitch + wide : wide * pitch + narrow] = steps > 0 ? acc[0][i] : 0;
  }
}

/// Four adjacent accumulators, added over the cluster.
inline Vector<float, 4> total_at(const float* place, int blocks) {
  Vector<float, 4> shares[8] = {};
#pragma unroll
  for (int block = 0; block < 8; ++block) {
    if (block < blocks) shares[block] = load_from_block(place, block);
  }
#pragma unroll
  for (int i = 4; i < 4 * 8; ++i) shares[0][i % 4] += shares[i / 4][i % 4];
  return shares[0];
}

/// Adds up and stores this block's share of the tile.
template <int Run>
inline void gather(const RingArguments& args, const WorkTile& work, int rank, const float* tile) {
  constexpr int in_row = (Run > 0 ? Run : tile_n) / 4;
  const int blocks = args.cluster_k, rows = lesser(tile_m, work.row_end - work.row);
  for (int index = rank * threads + threadIdx.x; index < rows * in_row; index += blocks * threads) {
    const int row = index / in_row, column = index % in_row * 4;
    const Vector<float, 4> total = total_at(tile + row * pitch + column, blocks);
    if constexpr (Run > 0) {
      const Epilogue::Sums<4> sums = Epilogue::sums_in_runs(total, total_at(tile + row * pitch + column + Run, blocks));
      Epilogue::store_all(args.gemm, work.split,
                          [&](const auto& store) { store(Epilogue::in_d(work).moved(row, column), sums); });
    } else {
      Epilogue::store_all(args.gemm, work.split, [&](const auto& store) {
        store(Epilogue::in_d(work.moved(row, column)), Epilogue::sums_in(total));
      });
    }
  }
}

extern "C" __global__ void __launch_bounds__(threads, 2) TILETUNE_ENTRY(const __grid_constant__ RingArguments args) {
  const int warp = warp_uniform(threadIdx.x / 32), blocks = args.cluster_k;
  Ring<stage> ring(dynamic_shared() + barrier_bytes, args.stages);
  const bool is_producer = warp == consumer_threads / 32;
  ring.init_barriers(warp, consumer_threads / 32);
  if (is_producer && is_elected()) {
    prefetch(args.a);
    prefetch(args.b);
  }

  const TileSchedule schedule(args.gemm, tile_m, tile_n, stage.depth());
  const u32 index = blockIdx.x / blocks, rank = blockIdx.x - index * blocks;
  if (index >= schedule.size()) return;
  WorkTile work = schedule[index];
  move_into_d(work, args, tile_m, tile_n);
  const u32 begin = work.steps * rank / blocks, end = work.steps * (rank + 1) / blocks;
  work.first_step += begin;
  work.steps = end - begin;
  const TmaSource<stage.a()> a{args.a, work.row, layer_of<stage>(args.gemm.a, work.batch),
                               static_cast<int>(args.gemm.m)};
  const TmaSource<stage.b()> b{args.b, work.column, layer_of<stage>(args.gemm.b, work.batch),
                               static_cast<int>(args.gemm.n)};
  if (is_producer && is_elected()) prefetch_steps<stage>(args, a, b, work);
  __syncthreads();

  float* tile = reinterpret_cast<float*>(dynamic_shared() + barrier_bytes);
  follow_previous_kernel(args.gemm);
  if (!is_producer) {
    consume<geometry.traits>(args.gemm, ring, work, warp, tile);
  } else if (is_elected()) {
#pragma unroll 1
    for (int step = 0; step < work.steps; ++step) ring.fill(a, b, work.first_step + step);
  }
  __syncwarp();
  if (blocks > 1) {
    sync_cluster();
  } else {
    __syncthreads();
  }
  gather<geometry.order().run>(args, work, rank, tile);
  if (blocks > 1) sync_cluster_relaxed();
}

TILETUNE_REPACK_KERNEL(geometry.traits)
TILETUNE_REDUCE_KERNEL(Epilogue)

}  // namespace tiletune::gemm::skinny
