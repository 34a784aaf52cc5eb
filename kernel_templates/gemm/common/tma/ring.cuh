// A ring of stages between one producer thread, which drives TMA, and consumer warps, which multiply.
#pragma once

#include "kernel_templates/device/cluster.cuh"
#include "kernel_templates/device/tma.cuh"
#include "kernel_templates/device/wgmma.cuh"
#include "kernel_templates/gemm/common/schedule.cuh"
#include "kernel_templates/gemm/common/tma/geometry.hpp"

namespace tiletune::gemm {

/// Where a byte of a line lies under TMA's 128-byte swizzle.
inline u32 swizzled(u32 line, u32 byte) { return line * swizzle_bytes + (byte ^ line % 8 * 16); }

/// TMA takes longer over rows beyond an input than over real ones. So a tile that reaches past D moves back, as far as
/// its alignment lets it, and stores again what its neighbour does, with the same bits.
inline void move_into_d(WorkTile& work, const RingArguments& args, int tile_m, int tile_n) {
  const auto move = [](int& start, int last_start, int alignment) {
    if (alignment > 0) start = lesser(start, greater(0, (last_start + alignment - 1) & -alignment));
  };
  move(work.row, static_cast<int>(args.gemm.m) - tile_m, args.alignment.rows);
  move(work.column, static_cast<int>(args.gemm.n) - tile_n, args.alignment.columns);
}

/// Where a block finds its tiles of one input.
template <TmaTile P>
struct TmaSource {
  const TensorMap& map;
  int row, layer;
  int rows;        ///< Of the whole input.
  int part = 0;    ///< This block's place among those of the multicast.
  u16 blocks = 0;  ///< Their ranks, as bits.

  /// Calls `body(offset in the tile, x, y)` for each box that this block fetches.
  template <class Body>
  void each_box(int step, const Body& body) const {
    constexpr TmaTile tile = P;
    const int k = step * (tile.packed_bits > 0 ? tile.line_bytes() / 4 : tile.depth),  // packed, in words
        line = part * tile.box_lines();
#pragma unroll
    for (int box = 0; box < tile.boxes(); ++box) {
      const int first = (tile.order.run > 0 ? row / 2 : row) + tile.order.column(box * tile.box_rows(), rows);
      const int offset = (box * tile.box_rows() / tile.rows_in_line() + line) * tile.line_bytes();
      body(offset, tile.k_major ? k : first, (tile.k_major ? first / tile.rows_in_line() : k) + line);
    }
  }

  void load(char* to, Barrier& landed, int step, int term) const {
    each_box(step, [&](int offset, int x, int y) {
      if constexpr (P.multicast > 1) {
        tma_multicast(to + offset, map, landed, x, y, layer + term, blocks);
      } else {
        tma_load(to + offset, map, landed, x, y, layer + term);
      }
    });
  }

  void prefetch(int step) const {
    each_box(step, [&](int /*offset*/, int x, int y) { tma_prefetch(map, x, y, layer); });
  }
};

/// The third coordinate of an input's tensor map.
template <StageLayout S>
inline int layer_of(const MatrixBatch& input, int batch) {
  return input.batch_stride == 0 ? 0 : batch * S.terms;
}

/// The rank in the cluster of the first block that shares this one's loads.
template <StageLayout S>
inline int first_sharer() {
  return blockIdx.x / S.multicast() % S.cluster_k * S.multicast();
}

/// Each thread has its own position in the ring, which it keeps from tile to tile.
template <StageLayout S>
class Ring {
 public:
  static constexpr int stage_bytes = S.bytes(), left_bytes = S.left.bytes(), multicast = S.multicast();
  static constexpr int a_offset = S.swapped ? left_bytes : 0, b_offset = S.swapped ? 0 : left_bytes;

  /// A stage that has landed, as its consumer sees it.
  struct FullStage {
    int index;
    u64 left, right;  ///< Matrix descriptors.
  };

  Ring(char* stages, int count) : stages_(stages), count_(count) {}

  /// Every warp calls this, before a block or cluster barrier. `readers` warps of each block read every stage.
  void init_barriers(int warp, int readers) const {
    if (warp >= readers || !is_elected()) return;
#pragma unroll 1
    for (int stage = warp; stage < count_; stage += readers) {
      full(stage).init(1);
      empty(stage).init(readers * multicast);
    }
    publish_barriers();
  }

  /// Terms go by operand and not by input, since that is how the consumers pair them.
  void fill(const TmaSource<S.a()>& a, const TmaSource<S.b()>& b, int step, int left_term = 0, int right_term = 0) {
    empty(index_).wait(phase_ ^ 1);
    full(index_).arrive_expecting(stage_bytes);
    a.load(data(index_) + a_offset, full(index_), step, S.swapped ? right_term : left_term);
    b.load(data(index_) + b_offset, full(index_), step, S.swapped ? left_term : right_term);
    advance();
  }

  /// Waits for the next stage, of which this warpgroup's rows start at `slab`.
  FullStage wait_full(int slab) {
    full(index_).wait(phase_);
    const u64 stage = matrix_descriptor(data(index_));
    const FullStage taken{index_, stage + slab * (slab_bytes / 16), stage + left_bytes / 16};
    advance();
    return taken;
  }

  char* data(int index) const { return stages_ + index * stage_bytes; }

  /// Tells every block that fills this stage that this warp has finished with it.
  void release(int index) const {
    const int lane = threadIdx.x % 32;
    if constexpr (multicast > 1) {
      if (lane < multicast) arrive_in_block(empty(index), first_sharer<S>() + lane);
    } else {
      if (lane == 0) empty(index).arrive();
    }
  }

  /// Passes over stages that another warpgroup takes.
  void skip(int stages) {
    const u32 ahead = index_ + stages;
    index_ = ahead % count_;
    phase_ ^= ahead / count_ & 1;
  }

 private:
  static Barrier& full(int stage) { return dynamic_shared<Barrier>()[2 * stage]; }
  static Barrier& empty(int stage) { return dynamic_shared<Barrier>()[2 * stage + 1]; }

  void advance() {
    if (++index_ == count_) {
      index_ = 0;
      phase_ ^= 1;
    }
  }

  char* stages_;
  int count_, index_ = 0, phase_ = 0;
};

/// What the producer can do before the previous kernel ends: ask L2 for its first steps.
template <StageLayout S>
inline void prefetch_steps(const RingArguments& args, const TmaSource<S.a()>& a, const TmaSource<S.b()>& b,
                           const WorkTile& work) {
#pragma unroll 1
  for (int step = work.first_step; step < work.first_step + lesser(work.steps, args.prefetch); ++step) {
    a.prefetch(step);
    b.prefetch(step);
  }
}

/// Starts the products of one stage's depth.
template <StageLayout S, class Sum, int Slabs, int N>
__forceinline__ void start_products(Sum (&acc)[Slabs][N], u64 left, u64 right, bool accumulate) {
  constexpr int left_slice = S.left.slice_bytes() / 16, right_slice = S.right.slice_bytes() / 16;
#pragma unroll
  for (int slice = 0; slice < 4; ++slice) {
#pragma unroll
    for (int slab = 0; slab < Slabs; ++slab) {
      start_wgmma(acc[slab], left + slab * (slab_bytes / 16) + slice * left_slice, right + slice * right_slice,
                  accumulate || slice > 0);
    }
  }
}

/// Sets `acc` to the product of the next `steps` stages, at least one. Calls `started()` once the last is under way.
template <StageLayout S, class Sum, int Slabs, int N, class Started>
__forceinline__ void multiply_stages(Ring<S>& ring, int slab, int steps, Sum (&acc)[Slabs][N], const Started& started) {
  define_accumulators(acc);
  int previous = 0;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const auto stage = ring.wait_full(slab);
    begin_wgmma();
    start_products<S>(acc, stage.left, stage.right, step > 0);
    commit_wgmma();
    wait_for_wgmma<1>();
    if (step > 0) ring.release(previous);
    previous = stage.index;
  }
  started();
  wait_for_wgmma<0>();
  fence_accumulators(acc);
  ring.release(previous);
}

/// The same with the left operand in registers. `prepare(step, values)` waits for a stage, fetches this thread's share
/// and returns the stage, while wgmma works on the one before.
template <StageLayout S, int Slabs, int N>
__forceinline__ void multiply_prepared(Ring<S>& ring, int steps, float (&acc)[Slabs][N], const auto& prepare,
                                       const auto& started) {
  constexpr int right_slice = S.right.slice_bytes() / 16;
  using Values = u32[Slabs][4][4];
  define_accumulators(acc);
  Values even, odd;
  auto stage = prepare(0, even);
  const auto multiply_step = [&](int step, const Values& now, Values& next) {
    const int index = stage.index;
    begin_wgmma();
#pragma unroll
    for (int i = 0; i < 4 * Slabs; ++i) {
      const int slice = i / Slabs, s = i % Slabs;
      start_wgmma(acc[s], now[s][slice], stage.right + slice * right_slice, step > 0 || slice > 0);
    }
    commit_wgmma();
    if (step + 1 < steps) {
      stage = prepare(step + 1, next);
    } else {
      started();
    }
    wait_for_wgmma<0>();
    fence_accumulators(acc);
    ring.release(index);
  };
#pragma unroll 1
  for (int step = 0; step < steps; step += 2) {
    multiply_step(step, even, odd);
    if (step + 1 < steps) multiply_step(step + 1, odd, even);
  }
}

}  // namespace tiletune::gemm
