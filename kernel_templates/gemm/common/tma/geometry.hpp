// The stages that TMA fills for the tensor cores. Host and device both read this.
#pragma once

#include "kernel_templates/gemm/common/geometry.hpp"
#include "support/packed_weights.hpp"

namespace tiletune::gemm {

constexpr int warpgroup_threads = 128;
/// One wgmma covers a slab of this many rows.
constexpr int slab_rows = 64;
/// The width of TMA's swizzle, and so the length of every line in a stage.
constexpr int swizzle_bytes = 128;
constexpr int slab_bytes = slab_rows * swizzle_bytes;
/// Shared memory starts with the ring's barriers.
constexpr int barrier_bytes = 1024;

/// One input's tile in a stage. With lines along k it is `rows` lines. Otherwise it is squares of `depth` rows, with a
/// line for each value of k. Either way, each of the `multicast` blocks that need it fetches some lines for all.
struct TmaTile {
  int rows = 0;
  int depth = 0;  ///< Values of k: as many as a line has elements.
  bool k_major = false;
  int multicast = 1;
  ColumnOrder order{};  ///< Of B's tile.
  int packed_bits = 0;  ///< Of each weight, if B is packed. A line is then one chunk of a strip, and is not swizzled.

  [[nodiscard]] constexpr int rows_in_line() const { return packed_bits > 0 ? packed::strip_columns : 1; }
  [[nodiscard]] constexpr int line_bytes() const {
    return packed_bits > 0 ? packed::chunk_bytes(packed_bits) : swizzle_bytes;
  }
  [[nodiscard]] constexpr int box_rows() const { return !k_major ? depth : order.run > 0 ? order.run : rows; }
  [[nodiscard]] constexpr int boxes() const { return ceil_div(rows, box_rows()); }
  [[nodiscard]] constexpr int box_lines() const { return box_rows() / rows_in_line() / multicast; }
  /// Whether each box holds only gates or only ups, and starts where the swizzle's pattern does.
  [[nodiscard]] constexpr bool has_whole_runs() const {
    return order.run % (k_major ? greater(8, rows_in_line()) * multicast : depth) == 0;
  }
  [[nodiscard]] constexpr int square_bytes() const { return depth * swizzle_bytes; }
  [[nodiscard]] constexpr int bytes() const { return boxes() * box_lines() * multicast * line_bytes(); }
  /// From one wgmma's depth of k to the next.
  [[nodiscard]] constexpr int slice_bytes() const { return k_major ? 32 : 16 * swizzle_bytes; }
};

/// A stage holds wgmma's left operand, whose rows come in slabs, and then its right one.
struct StageLayout {
  TmaTile left{}, right{};
  bool swapped = false;  ///< The left operand is B, so the accumulators are a transposed tile of D.
  int terms = 1;         ///< Stages in one step of k.
  bool grouped = false;
  int cluster_k = 1;  ///< Blocks of a persistent cluster that divide a tile's k.

  [[nodiscard]] constexpr TmaTile a() const { return swapped ? right : left; }
  [[nodiscard]] constexpr TmaTile b() const { return swapped ? left : right; }
  [[nodiscard]] constexpr int depth() const { return left.depth; }
  /// The blocks that share their loads. Their ranks are adjacent.
  [[nodiscard]] constexpr int multicast() const { return left.multicast * right.multicast; }
  [[nodiscard]] constexpr int bytes() const { return left.bytes() + right.bytes(); }
};

/// The stage for a tile of D, in a cluster of `cluster_m` x `cluster_n` tiles that share their loads.
constexpr StageLayout stage_for(const Traits& traits, int tile_m, int tile_n, bool swapped, ColumnOrder order,
                                int cluster_m = 1, int cluster_n = 1, int cluster_k = 1) {
  const int depth = swizzle_bytes / traits.element_bytes();
  const TmaTile a{tile_m, depth, traits.a.k_major, cluster_n},
      b{tile_n, depth, traits.b.k_major, cluster_m, order, traits.is_weight_only() ? facts_of(traits.b.type).bits : 0};
  return {swapped ? b : a, swapped ? a : b, swapped, traits.terms(), traits.grouped, cluster_k};
}

/// The rows of the right operand that are sure to share a scale, counted from any multiple of this in a tile.
constexpr int shared_right_rows(const Traits& traits, const StageLayout& stage) {
  const ScaleTraits scales = (stage.swapped ? traits.a : traits.b).scales;
  const TmaTile& tile = stage.right;
  if (!scales.exist()) return tile.rows;
  // The largest power of two that divides them all.
  return power_of_two_in(scales.shared_rows | tile.rows | tile.order.run, 256);
}

/// The scales of the right operand that a thread needs in a step.
constexpr int right_scales(const Traits& traits, const StageLayout& stage) {
  const int shared = shared_right_rows(traits, stage);
  return shared >= 8 ? stage.right.rows / shared : stage.right.rows / 4;
}

/// Promoted sums have a total apart from the tensor core's sum. Where registers are short, slabs take turns at that.
constexpr int slabs_promoted_together(int slabs, int acc_in_slab) { return slabs * acc_in_slab > 96 ? 1 : slabs; }

/// Where they are few, one step's are promoted while the next step's are made.
constexpr int steps_promoted_together(int slabs, int acc_in_slab) { return slabs * acc_in_slab > 32 ? 1 : 2; }

/// The warps of a persistent block: its consumers, and then one that produces.
struct WarpRoles {
  int consumers = 0;
  int readers = 0;                ///< The consumers that read any one stage.
  bool trades_registers = false;  ///< Three idle warps join the producer, to give their registers to the consumers.

  [[nodiscard]] constexpr int threads() const { return 32 * consumers + (trades_registers ? warpgroup_threads : 32); }
};

constexpr int most_tma_arrays = 4;

/// What a tile's first row and column must be multiples of, if it moves back into D. With 0 it stays.
struct TileAlignment {
  int rows, columns;
};

struct RingArguments {
  Arguments gemm;
  int stages;
  int prefetch;  ///< Steps to bring into L2 while the previous kernel still runs.
  int cluster_k;
  TileAlignment alignment;
  TensorMap a, b;
  TensorMap arrays[most_tma_arrays];  ///< Those of the epilogue that TMA moves, with D first.
};

}  // namespace tiletune::gemm
