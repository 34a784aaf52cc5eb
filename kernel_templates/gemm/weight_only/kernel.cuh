// 16-bit activations times packed weights, on mma.sync. The tile is computed transposed: a strip of weights is the
// instruction's 16-row operand, which each lane converts from its own codes, and 8 rows of A are its columns. Teams of
// warps, and the blocks of a cluster, each take a part of k, and add their sums through shared memory in a fixed order.
#include "kernel_templates/device/cluster.cuh"
#include "kernel_templates/gemm/common/reduce.cuh"
#include "kernel_templates/gemm/common/repack.cuh"
#include "kernel_templates/gemm/common/warp_weights.cuh"
#include "kernel_templates/gemm/weight_only/loader.cuh"

namespace tiletune::gemm::weight_only {

using Epilogue = FusedEpilogue<geometry.traits, Formula>;
using Weights =
    WarpWeights<geometry.traits, geometry.order(), geometry.strips(), packed::strip_columns, geometry.tile_k>;
constexpr int tile_m = geometry.tile_m, tile_n = geometry.tile_n(), tile_k = geometry.tile_k;
constexpr int teams = geometry.warps_k, threads = geometry.threads(), team_threads = geometry.team_threads();
constexpr int strips = geometry.strips(), octets = geometry.octets(), pitch = geometry.acc_pitch();
constexpr int stages = geometry.stages, stage_bytes = geometry.stage_bytes(), team_bytes = geometry.team_bytes();

using Accumulators = float[strips][octets][4];

inline void sync_team(int team) {
  if constexpr (teams == 1) {
    __syncthreads();
  } else if constexpr (team_threads == 32) {
    __syncwarp();
  } else {
    // Given a variable's barrier, a block reserves all 16, which is all that some GPUs have in an SM.
    static_for<teams>([&](int each) {
      if (team == each) sync_threads(1 + each, team_threads);
    });
  }
}

/// Adds the products of one stage, 32 values of k at a time.
inline void multiply_stage(const TeamRing<geometry>& ring, int stage, const Weights& weights, Accumulators& acc) {
  Vector<u32, 4> codes[strips];
  GroupFactors factors[strips];
#pragma unroll
  for (int first_k = 0; first_k < tile_k; first_k += 32) {
    u32 values[2][strips][4];
#pragma unroll
    for (int i = 0; i < 2 * strips; ++i) {
      const int slice = i / strips, strip = i % strips, k = first_k + 16 * slice;
      if (k % Weights::piece_depth == 0) codes[strip] = ring.codes(stage, strip, k / Weights::piece_depth);
      if (k % Weights::group_depth == 0) factors[strip] = weights.factors(strip, k);
      Weights::convert(codes[strip], k, factors[strip], values[slice][strip]);
    }
#pragma unroll
    for (int octet = 0; octet < octets; ++octet) {
      const Vector<u32, 4> a = ring.activations(stage, octet, first_k);
#pragma unroll
      for (int i = 0; i < 2 * strips; ++i) {
        const int slice = i / strips, strip = i % strips;
        const u32(&b)[4] = values[slice][strip];
        mma(Weights::Converter::Half{}, acc[strip][octet], {b[0], b[2]}, {b[1], b[3]},
            {a[2 * slice], a[2 * slice + 1]});
      }
    }
  }
}

/// Leaves a warp's sums in its team's `tile`, in rows as D has them.
inline void share_sums(const Accumulators& acc, float* tile) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < strips * octets * 4; ++i) {
    const int strip = i / 4 / octets, octet = i / 4 % octets;
    const int row = 8 * octet + lane % 4 * 2 + i % 2, column = 16 * strip + i / 2 % 2 * 8 + lane / 4;
    if (tile_m >= 8 || row < tile_m) tile[row * pitch + warp_column<geometry>() + column] = acc[strip][octet][i % 4];
  }
}

/// Multiplies a team's `work`, and leaves the sums in place of its ring.
inline void multiply(const KernelArguments& args, const WorkTile& work, int team) {
  char* const memory = dynamic_shared() + team * team_bytes;
  TeamRing<geometry> ring(args.gemm, work, memory);
  Weights weights(args.gemm, work, warp_column<geometry>());
  if constexpr (!geometry.traits.grouped) {
    if (args.prefetch > 0) {
      ring.prefetch(args.prefetch);
      weights.prefetch();
    }
    follow_previous_kernel(args.gemm);
  }
  weights.load(0);
  constexpr int last_stage = (stages - 1) * stage_bytes;
#pragma unroll 1
  for (int stage = 0; stage < last_stage; stage += stage_bytes) ring.fetch(stage);

  Accumulators acc = {};
  int stage = 0, freed = last_stage;
#pragma unroll 1
  for (int step = 0; step < work.steps; ++step) {
    weights.advance_to(step);
    wait_for_copies<stages - 2>();
    sync_team(team);  // this step's stage is whole, and all have finished with the one before
    ring.fetch(freed);
    multiply_stage(ring, stage, weights, acc);
    freed = stage;
    stage = stage == last_stage ? 0 : stage + stage_bytes;
  }
  sync_team(team);
  share_sums(acc, reinterpret_cast<float*>(memory));
}

/// Adds up to `Most` shares of four sums, in order. All are asked for before the first is needed.
template <int Most, class Share>
inline Vector<float, 4> total_of(int count, const Share& share) {
  Vector<float, 4> shares[Most] = {};
#pragma unroll
  for (int i = 0; i < Most; ++i) {
    if (i < count) shares[i] = share(i);
  }
#pragma unroll
  for (int i = 4; i < 4 * Most; ++i) shares[0][i % 4] += shares[i / 4][i % 4];
  return shares[0];
}

/// Where the first team has left a sum.
inline float* sums_at(int row, int column) { return dynamic_shared<float>() + row * pitch + column; }

inline Vector<float, 4> block_total(int row, int column) {
  return total_of<teams>(teams, [&](int team) { return vector_at<4>(sums_at(row, column) + team * team_bytes / 4); });
}

/// Finishes a share of the tile's `rows`, as one of `blocks`. `total(row, column)` gives four adjacent sums.
template <int Run = geometry.order().run, class Total>
inline void store_share(const Arguments& args, const WorkTile& work, int rows, int rank, int blocks,
                        const Total& total) {
  constexpr int in_row = (Run > 0 ? Run : tile_n) / 4;
#pragma unroll 1
  for (int index = rank * threads + threadIdx.x; index < rows * in_row; index += blocks * threads) {
    const int row = index / in_row, column = index % in_row * 4;
    const auto finish = [&](Coord coord, const auto& sums) {
      Epilogue::store_all(args, work.split, [&](const auto& store) { store(coord, sums); });
    };
    if constexpr (Run > 0) {
      finish(Epilogue::in_d(work).moved(row, column),
             Epilogue::sums_in_runs(total(row, column), total(row, Run + column)));
    } else {
      finish(Epilogue::in_d(work.moved(row, column)), Epilogue::sums_in(total(row, column)));
    }
  }
}

/// Adds the sums of all teams and blocks, and stores them.
inline void reduce_and_store(const Arguments& args, const WorkTile& work, int rank, int blocks) {
  const int rows = lesser(tile_m, work.row_end - work.row);
  const bool in_cluster = geometry.has_clusters && blocks > 1;
  __syncthreads();
  if (in_cluster) {
#pragma unroll 1
    for (int index = threadIdx.x; teams > 1 && index < rows * (tile_n / 4); index += threads) {
      const int row = index / (tile_n / 4), column = index % (tile_n / 4) * 4;
      vector_at<4>(sums_at(row, column)) = block_total(row, column);
    }
    sync_cluster();
  }
  store_share(args, work, rows, rank, blocks, [&](int row, int column) {
    if (!in_cluster) return block_total(row, column);
    return total_of<most_cluster_k>(blocks, [&](int block) { return load_from_block(sums_at(row, column), block); });
  });
  if (in_cluster) sync_cluster_relaxed();
}

/// In decoding, D is one row of tiles. The schedule's divisions would only delay its first loads.
inline WorkTile tile_at(const Arguments& args, const Schedule<geometry.traits.grouped>& schedule, u32 index) {
  const int m = args.m;
  if (geometry.traits.grouped || m > tile_m || index >= ceil_div<u32>(args.n, tile_n)) return schedule[index];
  return {{0, 0, static_cast<int>(index) * tile_n, m}, 0, 0, args.steps_in_split};
}

extern "C" __global__ void __launch_bounds__(threads, geometry.blocks_per_sm())
    TILETUNE_ENTRY(const __grid_constant__ KernelArguments args) {
  if constexpr (geometry.traits.grouped) {
    follow_previous_kernel(args.gemm);
    if (threadIdx.x < 32) GroupSchedule::fill_table(args.gemm, tile_m);
    __syncthreads();
  }
  const Schedule<geometry.traits.grouped> schedule(args.gemm, tile_m, tile_n, tile_k);
  const u32 shift = geometry.has_clusters ? args.log2_cluster_k : 0, blocks = 1 << shift;
  const u32 index = blockIdx.x >> shift, rank = blockIdx.x & (blocks - 1);
  if (index >= schedule.size()) return;

  WorkTile work = tile_at(args.gemm, schedule, index);
  const u32 team = teams > 1 ? warp_uniform(threadIdx.x / team_threads) : 0, part = rank * teams + team;
  const u32 begin = work.steps * part / teams >> shift, end = work.steps * (part + 1) / teams >> shift;
  work.first_step += begin;
  work.steps = end - begin;
  multiply(args, work, team);
  reduce_and_store(args.gemm, work, rank, blocks);
}

TILETUNE_REPACK_KERNEL(geometry.traits)
TILETUNE_REDUCE_KERNEL(Epilogue)

}  // namespace tiletune::gemm::weight_only
